"""Replacing the `forward` of modules inside FSDP."""

import functools
import types
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint


def _checkpointed_forward(module: nn.Module, *args: Any, **kwargs: Any) -> Any:
    run = functools.partial(type(module).forward, module, **kwargs)
    if not torch.is_grad_enabled():
        return run(*args)
    return checkpoint(run, *args, use_reentrant=False, early_stop=False)


def checkpoint_module(module: nn.Module) -> nn.Module:
    """Makes the module run again in the backward pass, instead of keeping its activations."""
    module.forward = types.MethodType(_checkpointed_forward, module)
    return module


def apply_xla_patch_to_nn_linear(
    module: nn.Module, patched_function: Callable[..., torch.Tensor] = nn.Linear.forward
) -> nn.Module:
    """Makes `patched_function(layer, input)` the `forward` of each `nn.Linear` that has PyTorch's.

    The default is PyTorch's own, under which FSDP frees the gathered weights already.
    """
    for layer in module.modules():
        if getattr(layer.forward, "__func__", None) is nn.Linear.forward:
            layer.forward = types.MethodType(patched_function, layer)
    return module
