"""Lazuli, an independent PyTorch/XLA. Importing it gives PyTorch the lazy `xla` device."""

import importlib
from typing import TYPE_CHECKING

from torch_xla._compat import binary as _binary

__path__.insert(0, _binary.folder())

# ruff: noqa: E402
from torch_xla import _XLAC, experimental, runtime
from torch_xla._core import startup as _startup
from torch_xla._core.bounded import bounded, bounded_shapes
from torch_xla._core.devices import device, device_count, devices, manual_seed, real_devices
from torch_xla._core.serving import prepare
from torch_xla._core.steps import compile, set_custom_compile_options, step, sync
from torch_xla._distributed.launch import launch
from torch_xla._report import report
from torch_xla._version import __version__
from torch_xla.core import xla_model as xm  # noqa: F401 (scripts reach it from here)

__all__ = [
    "_XLAC",
    "__version__",
    "bounded",
    "bounded_shapes",
    "compile",
    "device",
    "device_count",
    "devices",
    "experimental",
    "launch",
    "manual_seed",
    "prepare",
    "real_devices",
    "report",
    "runtime",
    "set_custom_compile_options",
    "step",
    "sync",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """What PyTorch/XLA imports with the package is imported here on first use."""
        if name in ("save_as_stablehlo", "save_torch_model_as_stablehlo"):
            return getattr(importlib.import_module("torch_xla.stablehlo"), name)
        if name in ("amp", "backends", "distributed", "stablehlo", "utils"):
            return importlib.import_module(f"torch_xla.{name}")
        raise AttributeError(f"module 'torch_xla' has no attribute {name!r}")


_startup.install()
