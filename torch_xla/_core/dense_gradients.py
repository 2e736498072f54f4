"""As in PyTorch/XLA, `embedding_bag` has a dense gradient even with `sparse=True`."""

import functools
import warnings
from typing import Any

import torch

_library = torch.library.Library("aten", "IMPL")  # its kernels last as long as it does
_SPARSE = 5  # the place of that argument


def _embedding_bag(op: Any, *args: Any) -> Any:
    if len(args) > _SPARSE and args[_SPARSE] and args[0].requires_grad:
        warnings.warn(
            "The xla device has no sparse tensors, so embedding_bag's gradient will be dense.",
            stacklevel=1,
        )
        args = (*args[:_SPARSE], False, *args[_SPARSE + 1 :])
    return op.decompose(*args)


def install() -> None:
    for op in (torch.ops.aten.embedding_bag.default, torch.ops.aten.embedding_bag.padding_idx):
        _library.impl(op, functools.partial(_embedding_bag, op), "AutogradXLA")
