"""Bounded shapes: sizes that are known only when the program runs, below a bound."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator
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


def _is_ours(value: object) -> bool:
    node = getattr(value, "node", None)
    return isinstance(node, torch._C._SymNode) and _XLAC._is_our_symbol(node)  # type: ignore[attr-defined]


def _as_integer(name: str, operation: Callable[..., Any]) -> None:
    """Makes a method of `SymInt` work on a bounded size as it does on its real value."""
    original = getattr(torch.SymInt, name, None)

    def method(self: torch.SymInt, *others: Any) -> Any:
        if not _is_ours(self):
            return NotImplemented if original is None else original(self, *others)
        if any(isinstance(other, torch.Tensor) for other in others):
            return NotImplemented  # the tensor's own method needs no cut
        return operation(int(self), *others)

    setattr(torch.SymInt, name, method if original is None else functools.wraps(original)(method))


def _reflected(operation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda size, other: operation(other, size)


def _get_wrapped(placeholder: torch.Tensor) -> Any:
    if "_wrapped_number" not in placeholder.__dict__:
        raise AttributeError("_wrapped_number")
    return placeholder.__dict__["_wrapped_number"]


def _set_wrapped(placeholder: torch.Tensor, symbol: Any) -> None:
    """For `tensor / size`, PyTorch makes a tensor of a meaningless number and sets this on it."""
    if not _is_ours(symbol):
        placeholder.__dict__["_wrapped_number"] = symbol
    elif isinstance(symbol, torch.SymInt) and not torch._C._len_torch_dispatch_stack():
        _XLAC._wrap_size(placeholder, symbol)
    else:
        with torch._C._DisableTorchDispatch():
            placeholder.fill_(int(symbol))


def install() -> None:
    torch.Tensor._wrapped_number = property(_get_wrapped, _set_wrapped)  # type: ignore[attr-defined]
    _as_integer("__sym_float__", float)
    _as_integer("__hash__", hash)
    _as_integer("__abs__", abs)
    _as_integer("__format__", format)
    _as_integer("__reduce_ex__", lambda size, _: (int, (size,)))
    for name in ("truediv", "pow", "lshift", "rshift", "and", "or", "xor"):
        operation = getattr(operator, f"__{name}__")
        _as_integer(f"__{name}__", operation)
        _as_integer(f"__r{name}__", _reflected(operation))
