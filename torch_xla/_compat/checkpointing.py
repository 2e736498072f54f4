"""Holds back the second run of a checkpointed function until the backward pass needs it.

XLA would merge that run with the first, or do it early, and keep the values either way.
"""

from typing import Any

import torch

from torch_xla import _XLAC
from torch_xla._compat.private import is_functorch_wrapped, pytree
from torch_xla._compat.storages import is_plain_xla
from torch_xla._compat.wrapping import Function, wrap
from torch_xla._core import imports


def _hold_back(inputs: Any) -> None:
    held = [
        tensor
        for tensor in pytree.tree_leaves(inputs)
        if isinstance(tensor, torch.Tensor)
        and is_plain_xla(tensor)
        and tensor.is_floating_point()
        and not is_functorch_wrapped(tensor)
        and 0 not in tensor.stride()
    ]
    held = [tensor for tensor in held if tensor.requires_grad] or held
    # A scan recomputes in a loop of its own, which is barrier enough.
    if held and not _XLAC._is_capturing():
        held = [tensor for tensor in held if tensor.device == held[0].device]
        with torch.no_grad():
            torch.ops.lazuli.barrier_(held, _XLAC._latest_result(held[0].device.index))


def _detach_inputs(original: Function, *args: Any) -> Any:
    inputs = original(*args)
    _hold_back(inputs)
    return inputs


def _run_again(original: Function, function: Function, *inputs: Any) -> Any:
    _hold_back(inputs)
    return original(function, *inputs)


def _patch(module: Any) -> None:
    wrap("detach_variable", _detach_inputs, module)  # with use_reentrant=True
    wrap("_run_fn_with_dynamo_disabled", _run_again, module)


def install() -> None:
    imports.after_import("torch.utils.checkpoint", _patch)
