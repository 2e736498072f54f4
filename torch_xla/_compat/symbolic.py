"""Makes a `SymInt` that is a bounded size behave as an integer, once there is such a size."""

import contextlib
import functools
import operator
import threading
from collections.abc import Callable
from typing import Any

import torch
import torch.backends.opt_einsum

from torch_xla import _XLAC
from torch_xla._compat.wrapping import Function, wrap

_once = threading.Lock()


def _is_bounded(value: object) -> bool:
    node = getattr(value, "node", None)
    return isinstance(node, torch._C._SymNode) and _XLAC._is_our_symbol(node)  # type: ignore[attr-defined]


def _as_integer(name: str, operation: Callable[..., Any]) -> None:
    """Makes a method of `SymInt` work on a bounded size as it does on its real value."""
    original = getattr(torch.SymInt, name, None)

    def method(self: torch.SymInt, *others: Any) -> Any:
        if not _is_bounded(self):
            return NotImplemented if original is None else original(self, *others)
        if any(isinstance(other, torch.Tensor) for other in others):
            return NotImplemented  # the tensor's own method needs no cut
        return operation(int(self), *others)

    setattr(torch.SymInt, name, method if original is None else functools.wraps(original)(method))


def _reflected(operation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda size, other: operation(other, size)


def _get_wrapped_number(placeholder: torch.Tensor) -> Any:
    if "_wrapped_number" not in placeholder.__dict__:
        raise AttributeError("_wrapped_number")
    return placeholder.__dict__["_wrapped_number"]


def _set_wrapped_number(placeholder: torch.Tensor, symbol: Any) -> None:
    """For `tensor / size`, PyTorch makes a tensor of a meaningless number and sets this on it."""
    if not _is_bounded(symbol):
        placeholder.__dict__["_wrapped_number"] = symbol
    elif isinstance(symbol, torch.SymInt) and not torch._C._len_torch_dispatch_stack():
        _XLAC._wrap_size(placeholder, symbol)
    else:
        with torch._C._DisableTorchDispatch():
            placeholder.fill_(int(symbol))


def _contract_path(original: Function, equation: str, *operands: Any, **options: Any) -> Any:
    """`torch.einsum` has opt_einsum order its products, for which the bounds will do."""
    shapes = [getattr(operand, "shape", ()) for operand in operands]
    if any(_is_bounded(size) for shape in shapes for size in shape):
        bounds = [tuple(int(str(size).removeprefix("<=")) for size in shape) for shape in shapes]
        with contextlib.suppress(ValueError):  # a bounded size meets a plain one
            return original(equation, *bounds, shapes=True, **options)
    return original(equation, *operands, **options)


def _patch() -> None:
    if not _once.acquire(blocking=False):
        return
    torch.Tensor._wrapped_number = property(_get_wrapped_number, _set_wrapped_number)  # type: ignore[attr-defined]
    if torch.backends.opt_einsum.is_available():
        wrap("contract_path", _contract_path, torch.backends.opt_einsum.get_opt_einsum())
    _as_integer("__sym_float__", float)
    _as_integer("__hash__", hash)
    _as_integer("__abs__", abs)
    _as_integer("__format__", format)
    _as_integer("__reduce_ex__", lambda size, _: (int, (size,)))
    for name in ("truediv", "pow", "lshift", "rshift", "and", "or", "xor"):
        operation = getattr(operator, f"__{name}__")
        _as_integer(f"__{name}__", operation)
        _as_integer(f"__r{name}__", _reflected(operation))


def install() -> None:
    _XLAC._before_first_count(_patch)
