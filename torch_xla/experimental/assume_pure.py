"""Sparing a function that has no side effects from being traced at each call."""

from collections.abc import Callable
from typing import Any

import torch


def assume_pure(
    fn: Callable[..., Any], *, add_rng_seed_argument: bool = False
) -> Callable[..., Any]:
    """`torch.compile` with a graph for each shape. Random ops draw anew in each call."""
    if add_rng_seed_argument:
        raise NotImplementedError(
            "add_rng_seed_argument is not supported: random ops draw anew in each call without it. "
            "To choose their numbers, call torch_xla.manual_seed first."
        )
    return torch.compile(fn, backend="openxla", dynamic=False)


class PureModule(torch.nn.Module):
    """`module` under `assume_pure`."""

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        self._module = module

    @assume_pure
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._module(*args, **kwargs)
