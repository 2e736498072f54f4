"""Activation checkpointing for modules inside FSDP."""

import types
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
    return checkpoint(run, *parameters, *args, use_reentrant=False)


def checkpoint_module(module: nn.Module) -> nn.Module:
    """Makes the module run again in the backward pass, instead of keeping its activations."""
    module.forward = types.MethodType(_checkpointed_forward, module)
    return module
