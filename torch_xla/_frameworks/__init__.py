"""What other packages need in order to accept the device, applied if and when they are imported."""

from typing import Any

import torch_xla_autoload
from torch_xla._core import imports
from torch_xla._frameworks import choice, for_accelerate, for_trainer


def _let_kernels_accept_xla(module: Any) -> None:
    """transformers has `kernels` look at each model. With no kernel for xla, layers stay as is."""
    if validate := getattr(module, "_validate_device_type", None):
        module._validate_device_type = lambda kind: None if kind == "xla" else validate(kind)


def install() -> None:
    for name in ("kernels._internals.layer.kernelize", "kernels.layer.kernelize"):
        imports.after_import(name, _let_kernels_accept_xla)
    torch_xla_autoload.install()  # PyTorch may have been told to load nothing
    choice.install()
    for_accelerate.install()
    for_trainer.install()
