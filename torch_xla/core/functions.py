"""Collectives for a loss that every replica computes in full, and batch norm over all replicas.

The collectives' backward passes exchange nothing: each replica keeps the gradient of its own loss
with respect to its own input. Those of `xm` give the gradient of the sum of all replicas' losses.
"""

from typing import Any

import torch

from torch_xla._compat.dynamo import uncompiled
from torch_xla._distributed import collectives as _collectives
from torch_xla._distributed import exchange as _exchange
from torch_xla._distributed.group import Groups, group_of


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


@uncompiled
def all_reduce(
    reduce_type: str, value: torch.Tensor, scale: float = 1.0, groups: Groups = None
) -> torch.Tensor:
    reduce = _exchange.reduction(reduce_type)
    if reduce_type == _collectives.REDUCE_SUM:
        return _collectives._scaled(_LocalSum.apply(value, groups), scale)
    return _collectives._scaled(reduce(_LocalGather.apply(value, groups)), scale)


@uncompiled
def all_gather(value: torch.Tensor, dim: int = 0) -> torch.Tensor:
    return _collectives._join(_LocalGather.apply(value, None), dim)


class SyncBatchNorm(torch.nn.Module):
    """Batch norm with the statistics of all replicas' batches, which may differ in size.

    As in PyTorch/XLA, and unlike `nn.BatchNorm2d`, `running_var` follows the biased variance.
    """

    running_mean: torch.Tensor
    running_var: torch.Tensor

    def __init__(self, num_features: int, eps: float = 1e-5, momentum: float = 0.1) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.weight = torch.nn.Parameter(torch.ones(num_features))
        self.bias = torch.nn.Parameter(torch.zeros(num_features))
        self.register_buffer("running_mean", torch.zeros(num_features))
        self.register_buffer("running_var", torch.ones(num_features))

    @uncompiled
    def _statistics(self, rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        totals = torch.cat([rows.sum(0), rows.new_full((1,), len(rows))])
        totals = _exchange.reduce(group_of(), "sum", totals)
        mean = totals[:-1] / totals[-1]
        variance = _exchange.reduce(group_of(), "sum", (rows - mean).square().sum(0)) / totals[-1]
        with torch.no_grad():
            for running, latest in ((self.running_mean, mean), (self.running_var, variance)):
                running.lerp_(latest.to(running.dtype), self.momentum)
        return mean, variance

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        if batch.dim() < 2 or batch.size(1) != self.num_features:
            raise ValueError(f"Expected {self.num_features} channels, but got {batch.shape}.")
        x = batch.movedim(1, -1).to(torch.promote_types(batch.dtype, torch.float32))
        mean, variance = self.running_mean, self.running_var
        if self.training:
            mean, variance = self._statistics(x.flatten(0, -2))
        y = (x - mean) * (variance + self.eps).rsqrt() * self.weight + self.bias
        return y.movedim(-1, 1).to(batch.dtype)

    def extra_repr(self) -> str:
        return f"{self.num_features}, eps={self.eps}, momentum={self.momentum}"
