"""Finding out whether an optimizer can be given parts of its parameters."""

from collections.abc import Callable
from typing import Any

import torch
from torch import optim

_KNOWN = (
    *(optim.SGD, optim.Adam, optim.AdamW, optim.Adamax, optim.NAdam, optim.RAdam),
    *(optim.Adagrad, optim.Adadelta, optim.RMSprop, optim.Rprop, optim.ASGD),
)


def _update(
    make: Callable[..., optim.Optimizer], settings: dict[str, Any], parts: int
) -> torch.Tensor:
    """What two steps do to a small matrix, whole or in flat parts."""
    scales = torch.logspace(-1, 1, 16, device="cpu").view(4, 4)
    draws = torch.randn(3, 4, 4, generator=torch.Generator().manual_seed(0), device="cpu") * scales
    start, *gradients = (x.flatten().chunk(parts) if parts > 1 else [x] for x in draws)
    parameters = [part.clone() for part in start]
    optimizer = make([{"params": parameters}], **settings)
    for group in optimizer.param_groups:
        if group.get("lr") is not None:
            group["lr"] = 0.1  # a smaller one would drown in rounding
    for gradient in gradients:
        for parameter, part in zip(parameters, gradient, strict=True):
            parameter.grad = part.clone()
        optimizer.step()
    return torch.cat([parameter.flatten() for parameter in parameters]) - draws[0].flatten()


def require_elementwise(make: Callable[..., optim.Optimizer], settings: dict[str, Any]) -> None:
    """Tries it on the CPU. One that cannot run there, or that draws numbers, is trusted."""
    if make in _KNOWN:
        return
    try:
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            whole, again, split = (_update(make, settings, parts) for parts in (1, 1, 2))
    except Exception:
        return
    if whole.equal(again) and (whole - split).norm() > 1e-3 * whole.norm():
        raise ValueError(
            f"{getattr(make, '__name__', make)} does not update each element by itself, so it "
            "would give other results on the parts that the replicas keep. Use "
            "torch.distributed.optim.ZeroRedundancyOptimizer, which deals out whole parameters."
        )
