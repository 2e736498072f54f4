"""Backward passes over the device run on the caller's thread, as they do on the CPU.

A step is then recorded by one thread, and the engine needs no queue for our devices.
"""

from collections.abc import Sequence
from typing import Any

import torch

from torch_xla import _XLAC
from torch_xla._compat.wrapping import Function, wrap


def _reaches_device(roots: Sequence[Any]) -> bool:
    are_tensors = all(isinstance(root, torch.Tensor) for root in roots)  # not bare graph edges
    return _XLAC._started() and (not are_tensors or _XLAC._backward_reaches_device(roots))


def _run_backward(original: Function, roots: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
    if not _reaches_device(roots):
        return original(roots, *args, **kwargs)
    with torch.autograd.set_multithreading_enabled(False):
        return original(roots, *args, **kwargs)


def install() -> None:
    wrap("_engine_run_backward", _run_backward, torch.autograd.graph, torch.autograd)
