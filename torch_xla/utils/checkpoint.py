"""Activation checkpointing. PyTorch's own works on this device, and this is its older spelling."""

from collections.abc import Callable
from typing import Any

import torch.utils.checkpoint
from torch.utils.checkpoint import CheckpointFunction, get_device_states, set_device_states

__all__ = ["CheckpointFunction", "checkpoint", "get_device_states", "set_device_states"]


def checkpoint(
    function: Callable[..., Any], *args: Any, use_reentrant: bool = True, **kwargs: Any
) -> Any:
    """`function(*args)`, whose intermediate values the backward pass computes again."""
    return torch.utils.checkpoint.checkpoint(function, *args, use_reentrant=use_reentrant, **kwargs)
