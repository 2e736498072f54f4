"""Bounded shapes: sizes that are known only when the program runs, below a bound."""

import contextlib
import operator
from collections.abc import Iterator
from typing import Any

import torch

from torch_xla import _XLAC


@contextlib.contextmanager
def bounded_shapes(enabled: bool = True) -> Iterator[None]:
    """Within this block, `nonzero`, boolean masks and `unique` do not cut the graph.

    Their results get bounded sizes, which they keep after the block. The choice holds for the
    calling thread, and overrides `XLA_EXPERIMENTAL`.
    """
    before = _XLAC._exchange_bounded_shapes(bool(enabled))
    try:
        yield
    finally:
        _XLAC._exchange_bounded_shapes(before)


class _Declare(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor, dim: int, bound: int) -> torch.Tensor:
        ctx.device = tensor.device
        is_there = tensor.device.type == "xla"
        device = tensor.device if is_there else torch.device("xla", _XLAC._current_device())
        return _XLAC._bounded(tensor, dim, bound, device)

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return grads[0].to(ctx.device), None, None


def bounded(tensor: torch.Tensor, dim: int, bound: int) -> torch.Tensor:
    """A copy of `tensor` on the device, whose size along `dim` is bounded by `bound`.

    Ops on it are compiled once for all sizes from 1 to `bound`. Any other size is a `ValueError`.
    """
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"bounded() takes a tensor, but got {type(tensor).__name__}.")
    result: torch.Tensor = _Declare.apply(tensor, operator.index(dim), operator.index(bound))
    return result
