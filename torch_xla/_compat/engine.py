"""Backward passes over the device run on the caller's thread, as they do on the CPU.

A step is then recorded by one thread, and the engine needs no queue for our devices.
"""

from collections.abc import Sequence
from typing import Any

import torch

from torch_xla import _XLAC
from torch_xla._compat.dynamo import skip_frames_of
from torch_xla._compat.wrapping import Function, wrap


def _reaches_device(roots: Sequence[Any]) -> bool:
    are_tensors = all(isinstance(root, torch.Tensor) for root in roots)  # not bare graph edges
    return _XLAC._started() and (not are_tensors or _XLAC._backward_reaches_device(roots))


class _Engine(torch._C._ImperativeEngine):
    def run_backward(self, tensors: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
        if not _reaches_device(tensors):
            return super().run_backward(tensors, *args, **kwargs)
        with torch.autograd.set_multithreading_enabled(False):
            return super().run_backward(tensors, *args, **kwargs)


def _call_script(original: Function, *args: Any, **kwargs: Any) -> Any:
    """TorchScript goes to the engine from C++."""
    if not _XLAC._started():
        return original(*args, **kwargs)
    with torch.autograd.set_multithreading_enabled(False):
        return original(*args, **kwargs)


def install() -> None:
    skip_frames_of(_Engine.run_backward, and_callees=False)
    torch.autograd.Variable._execution_engine = _Engine()
    for kind in (torch._C.ScriptFunction, torch._C.ScriptMethod):
        wrap("__call__", _call_script, kind, is_checked=False)
