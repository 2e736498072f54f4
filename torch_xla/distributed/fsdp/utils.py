"""Replacing the `forward` of modules inside FSDP."""

import types
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from torch_xla.distributed.fsdp._module import parameter_places, substituted


def _checkpointed_forward(module: nn.Module, *args: Any, **kwargs: Any) -> Any:
    # By the time of the second run, FSDP has put the shards back in place of these.
    places = parameter_places(module)
    parameters = [owner._parameters[name] for owner, name in places]

    def run(*tensors: Any) -> Any:
        with substituted(places, tensors[: len(places)]):
            return type(module).forward(module, *tensors[len(places) :], **kwargs)

    if not torch.is_grad_enabled():
        return run(*parameters, *args)
    return checkpoint(run, *parameters, *args, use_reentrant=False, early_stop=False)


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
