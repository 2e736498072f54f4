"""Collectives within one group, with their gradients.

A gradient here is that of the sum of all replicas' losses, as in `torch.distributed.nn`.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from torch_xla._distributed.group import Group


def _fold(combine: Callable[..., torch.Tensor]) -> Callable[[torch.Tensor], torch.Tensor]:
    return lambda stacked: functools.reduce(combine, stacked.unbind())


_REDUCTIONS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "sum": lambda stacked: stacked.sum(0).to(stacked.dtype),
    "mul": _fold(torch.mul),
    "min": lambda stacked: stacked.amin(0),
    "max": lambda stacked: stacked.amax(0),
    "and": _fold(torch.bitwise_and),
    "or": _fold(torch.bitwise_or),
    "xor": _fold(torch.bitwise_xor),
}


def reduction(name: str) -> Callable[[torch.Tensor], torch.Tensor]:
    if name not in _REDUCTIONS:
        raise ValueError(f"The reduction {name!r} is not one of {', '.join(_REDUCTIONS)}.")
    return _REDUCTIONS[name]


class _Linear(torch.autograd.Function):
    """An exchange whose gradient is another."""

    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor, exchange: Any, transposed: Any) -> Any:
        ctx.transposed = transposed
        return exchange(tensor)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        return ctx.transposed(gradient), None, None


def _linear(
    tensor: torch.Tensor,
    exchange: Callable[[torch.Tensor], torch.Tensor],
    transposed: Callable[[torch.Tensor], torch.Tensor],
) -> torch.Tensor:
    result: torch.Tensor = _Linear.apply(tensor, exchange, transposed)
    return result


def gather(group: Group, tensor: torch.Tensor) -> torch.Tensor:
    """Each replica's tensor, stacked."""
    return _linear(tensor, group.gather, lambda stacked: reduce_scatter(group, "sum", stacked))


def all_to_all(
    group: Group, tensor: torch.Tensor, sent: Sequence[int], received: Sequence[int]
) -> torch.Tensor:
    return _linear(
        tensor,
        lambda rows: group.all_to_all(rows, sent, received),
        lambda rows: all_to_all(group, rows, received, sent),
    )


def transpose(group: Group, stacked: torch.Tensor) -> torch.Tensor:
    """Row j of replica i becomes row i of replica j."""
    return _linear(stacked, group.all_to_all, lambda rows: transpose(group, rows))


def reduce_scatter(group: Group, name: str, stacked: torch.Tensor) -> torch.Tensor:
    """Replica i gets the reduction of all replicas' row i."""
    return reduction(name)(transpose(group, stacked))


def reduce(group: Group, name: str, tensor: torch.Tensor) -> torch.Tensor:
    if name == "sum":
        return _linear(tensor, lambda x: group.sum([x])[0], lambda x: reduce(group, name, x))
    # Gloo's own minimum and maximum lose NaN.
    return reduction(name)(gather(group, tensor))


@torch.no_grad()
def reduce_in_place(
    group: Group, name: str, tensors: Sequence[torch.Tensor], scale: float = 1
) -> None:
    results = group.sum(tensors) if name == "sum" else [reduce(group, name, x) for x in tensors]
    for tensor, result in zip(tensors, results, strict=True):
        tensor.copy_(result if scale == 1 else result * scale)


@torch.no_grad()
def broadcast_in_place(group: Group, tensors: Sequence[torch.Tensor], root: int) -> None:
    for tensor, result in zip(tensors, group.broadcast(tensors, root), strict=True):
        tensor.data.copy_(result)


def as_rows(tensor: torch.Tensor, count: int) -> torch.Tensor:
    """The elements in `count` rows of one length, followed by zeros."""
    padded = torch.nn.functional.pad(tensor.flatten(), (0, -tensor.numel() % count))
    return padded.view(count, len(padded) // count)


def from_rows(rows: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    return rows.flatten()[: math.prod(shape)].view(tuple(shape))
