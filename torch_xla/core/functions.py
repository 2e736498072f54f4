"""Collectives for a loss that every replica computes in full.

Backward passes exchange nothing: each replica keeps the gradient of its own loss with respect to
its own input. The collectives of `xm` give the gradient of the sum of all replicas' losses.
"""

from typing import Any

import torch

from torch_xla import _collectives, _exchange
from torch_xla._group import Groups, group_of


class _LocalGather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, value: torch.Tensor, groups: Groups) -> torch.Tensor:
        group = group_of(groups)
        ctx.rank = group.rank
        return group.gather(value)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        return gradient[ctx.rank], None


class _LocalSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, value: torch.Tensor, groups: Groups) -> torch.Tensor:
        return group_of(groups).sum([value])[0]

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        return gradient, None


def all_reduce(
    reduce_type: str, value: torch.Tensor, scale: float = 1.0, groups: Groups = None
) -> torch.Tensor:
    reduce = _exchange.reduction(reduce_type)
    if reduce_type == _collectives.REDUCE_SUM:
        return _collectives._scaled(_LocalSum.apply(value, groups), scale)
    return _collectives._scaled(reduce(_LocalGather.apply(value, groups)), scale)


def all_gather(value: torch.Tensor, dim: int = 0) -> torch.Tensor:
    return _collectives._join(_LocalGather.apply(value, None), dim)
