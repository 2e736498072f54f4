"""`nn.SyncBatchNorm`, whose own kernels are CUDA's. It reads nothing, and so cuts no step."""

import math
from typing import Any

import torch
import torch.distributed as dist

from torch_xla._compat.wrapping import Function, wrap


class _SumOverReplicas(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor, group: Any) -> torch.Tensor:
        ctx.group, total = group, tensor.clone()
        dist.all_reduce(total, group=group)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        return _SumOverReplicas.apply(gradient, ctx.group), None


@torch.no_grad()
def _track(norm: Any, mean: torch.Tensor, variance: torch.Tensor) -> None:
    norm.num_batches_tracked.add_(1)
    weight = 1 / norm.num_batches_tracked if norm.momentum is None else norm.momentum
    for running, new in ((norm.running_mean, mean), (norm.running_var, variance)):
        running.add_((weight * (new - running)).to(running.dtype))


def _forward(original: Function, norm: Any, input: torch.Tensor) -> Any:
    is_shared = input.device.type == "xla" and norm.training and dist.is_initialized()
    if not is_shared or input.dim() < 2 or input.size(1) == 0:
        return original(norm, input)
    if input.size(1) != norm.num_features:
        raise RuntimeError(f"Expected {norm.num_features} channels, but got {input.size(1)}.")
    x = input.to(torch.promote_types(input.dtype, torch.float32)).movedim(1, -1)
    axes, group = list(range(x.dim() - 1)), norm.process_group
    own_count = x.new_full((1,), math.prod(x.shape[:-1]))
    sums = _SumOverReplicas.apply(torch.cat([own_count, x.sum(axes)]), group)
    count = sums[0].detach()
    mean = sums[1:] / count
    centred = x - mean
    squares = _SumOverReplicas.apply(centred.square().sum(axes), group)
    if norm.track_running_stats:
        _track(norm, mean, squares / (count - 1))
    y = centred * (squares / count + norm.eps).rsqrt()
    y = y if norm.weight is None else y * norm.weight
    y = y if norm.bias is None else y + norm.bias
    return y.movedim(-1, 1).to(input.dtype)


def install() -> None:
    wrap("forward", _forward, torch.nn.SyncBatchNorm)
