"""What other packages need in order to accept the device, applied if and when they are imported."""

import functools
from typing import Any

import torch

from torch_xla import _group, _imports, _shards


def _let_kernels_accept_xla(module: Any) -> None:
    """transformers has `kernels` look at each model. With no kernel for xla, layers stay as is."""
    if validate := getattr(module, "_validate_device_type", None):
        module._validate_device_type = lambda kind: None if kind == "xla" else validate(kind)


def _let_accelerate_clip_shards(module: Any) -> None:
    """It knows only PyTorch's FSDP, and would clip each replica's shards by their own norm."""
    original = module.Accelerator.clip_grad_norm_

    @functools.wraps(original)
    def clip_grad_norm_(self: Any, parameters: Any, max_norm: float, norm_type: float = 2) -> Any:
        parameters = [parameters] if torch.is_tensor(parameters) else list(parameters)
        if parameters and all(map(_shards.is_split_among_all, parameters)):
            return _shards.clip_joint_norm(_group.group_of(), parameters, max_norm, norm_type)
        return original(self, parameters, max_norm, norm_type)

    module.Accelerator.clip_grad_norm_ = clip_grad_norm_


def _give_trainer_its_optimizer(module: Any) -> None:
    """transformers 5 puts off making it until FSDP has wrapped the model, and then forgets to."""
    original = module.Trainer.create_scheduler

    @functools.wraps(original)
    def create_scheduler(self: Any, *args: Any, **kwargs: Any) -> Any:
        if self.optimizer is None and self.is_fsdp_xla_enabled:
            self.create_optimizer()
            self.optimizer = self.accelerator.prepare(self.optimizer)
        return original(self, *args, **kwargs)

    module.Trainer.create_scheduler = create_scheduler


@functools.cache
def adapt_to_fsdp() -> None:
    """Called as a model is wrapped, so that runs without FSDP are left alone."""
    _imports.after_import("accelerate.accelerator", _let_accelerate_clip_shards)
    _imports.after_import("transformers.trainer", _give_trainer_its_optimizer)


def install() -> None:
    for name in ("kernels._internals.layer.kernelize", "kernels.layer.kernelize"):
        _imports.after_import(name, _let_kernels_accept_xla)
