"""Tracing Python code once into a function that the core can use again."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from torch_xla import _XLAC
from torch_xla._compat import private

# Its message continues "the code ...", such as "reads a tensor's value".
NotCapturable = _XLAC._NotCapturable


@contextlib.contextmanager
def capturing(device: torch.device, arguments: Sequence[torch.Tensor]) -> Iterator[_XLAC._Capture]:
    """Nothing that is recorded inside runs. Raises NotCapturable if tracing once is not enough."""
    host_generator = torch.get_rng_state()
    capture = _XLAC._Capture(device.index, arguments)
    had_cache = torch.is_autocast_cache_enabled()
    torch.set_autocast_cache_enabled(False)  # it would keep tensors that never get a value
    try:
        yield capture
        if not torch.equal(host_generator, torch.get_rng_state()):
            raise NotCapturable("draws random numbers on the CPU")
    except Exception as error:
        if not capture.refusal() and not isinstance(error, NotCapturable):
            raise
        torch.set_rng_state(host_generator)
        raise NotCapturable(capture.refusal() or str(error)) from None
    finally:
        torch.set_autocast_cache_enabled(had_cache)
        capture.close()


def is_plain(value: object) -> bool:
    """Whether it is an xla tensor that no subclass or functorch transform stands in front of."""
    return (
        type(value) in (torch.Tensor, torch.nn.Parameter)
        and isinstance(value, torch.Tensor)
        and value.device.type == "xla"
        and not private.is_functorch_wrapped(value)
    )


def placeholder(like: torch.Tensor, shape: Sequence[int] | None = None) -> torch.Tensor:
    return torch.empty(like.shape if shape is None else shape, dtype=like.dtype, device=like.device)


def whole(tensor: torch.Tensor) -> torch.Tensor:
    """Contiguous, and alone in its storage, as the results of loops and programs have to be."""
    if _XLAC._is_whole(tensor) and not tensor.is_conj() and not tensor.is_neg():
        return tensor
    with torch.no_grad():
        return placeholder(tensor).copy_(tensor)


def have_same_types(first: Sequence[Any], second: Sequence[Any]) -> bool:
    return len(first) == len(second) and all(
        is_plain(a) and is_plain(b) and (a.shape, a.dtype) == (b.shape, b.dtype)
        for a, b in zip(first, second, strict=True)
    )


@dataclass(frozen=True)
class Body:
    """A function as the ops for loops and branches take it."""

    id: int
    closure: list[torch.Tensor]  # its parameters after the arguments
    numbers: list[Any]

    @staticmethod
    def of(capture: _XLAC._Capture, results: Sequence[torch.Tensor]) -> "Body":
        if not all(map(is_plain, results)):
            raise NotCapturable("returns something other than plain xla tensors")
        captured = capture.finish([whole(result) for result in results])
        if captured.writes_closure():
            raise NotCapturable("writes to a tensor from outside")
        return Body(captured.publish(), captured.closure(), captured.numbers())


def captured_or(name: str, captured: Callable[[], Any], stepwise: Callable[[], Any]) -> Any:
    """Both give the same result, but `captured` may turn out to be impossible."""
    try:
        return captured()
    except NotCapturable as reason:
        warnings.warn(
            f"{name} runs step by step in Python, not as one op, because its code {reason}.",
            stacklevel=3,
        )
    return stepwise()
