"""Lazuli, an independent PyTorch/XLA. Importing it gives PyTorch the lazy `xla` device."""

from torch_xla._version import __version__  # isort: skip (it checks PyTorch's version first)
from torch_xla import _XLAC, _startup, experimental, runtime
from torch_xla._devices import device, device_count, devices, manual_seed, real_devices
from torch_xla._launch import launch
from torch_xla._steps import compile, set_custom_compile_options, step, sync

__all__ = [
    "_XLAC",
    "__version__",
    "compile",
    "device",
    "device_count",
    "devices",
    "experimental",
    "launch",
    "manual_seed",
    "real_devices",
    "runtime",
    "set_custom_compile_options",
    "step",
    "sync",
]

_startup.install()
