"""Makes transformers' `Trainer` save and resume on the device as it does on others."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from torch import nn

from torch_xla._compat.wrapping import Function, wraps
from torch_xla._core import imports


def _resume_from_any_device(module: Any) -> None:
    @wraps(module.Trainer, "_load_rng_state")
    def load_rng_state(original: Function, *args: Any, **kwargs: Any) -> None:
        try:
            original(*args, **kwargs)
        except KeyError as error:
            if error.args != ("xla",):  # it was saved elsewhere, and the host's state is loaded
                raise


@contextlib.contextmanager
def _without_spmd_wrappers(holder: nn.ModuleList) -> Iterator[nn.ModuleList]:
    from torch_xla.experimental.spmd_fully_sharded_data_parallel import SpmdFullyShardedDataParallel

    wrappers = [
        (owner, name, child)
        for owner in holder.modules()
        for name, child in owner.named_children()
        if isinstance(child, SpmdFullyShardedDataParallel)
    ]
    for owner, name, wrapper in reversed(wrappers):
        setattr(owner, name, wrapper.module)
    try:
        yield holder
    finally:
        for owner, name, wrapper in wrappers:
            setattr(owner, name, wrapper)


def _adapt_to_fsdp(module: Any) -> None:
    @wraps(module.Trainer, "create_scheduler")
    def create_scheduler(original: Function, self: Any, *args: Any, **kwargs: Any) -> Any:
        """transformers 5 puts off the optimizer until FSDP has wrapped the model, then forgets."""
        if self.optimizer is None and self.is_fsdp_xla_enabled:
            self.create_optimizer()
            self.optimizer = self.accelerator.prepare(self.optimizer)
        return original(self, *args, **kwargs)

    @wraps(module.Trainer, "save_model")
    def save_model(original: Function, self: Any, *args: Any, **kwargs: Any) -> None:
        """Under FSDPv2 it would save the wrappers' names, which it cannot load itself."""
        model = self.model
        with _without_spmd_wrappers(nn.ModuleList([model])) as holder:
            self.model = holder[0]
            try:
                original(self, *args, **kwargs)
            finally:
                self.model = model


@functools.cache
def adapt_to_fsdp() -> None:
    """Called as a model is wrapped, so that runs without FSDP are left alone."""
    imports.after_import("transformers.trainer", _adapt_to_fsdp)


def install() -> None:
    imports.after_import("transformers.trainer", _resume_from_any_device)
