"""The list of all that is patched in PyTorch, and the patches that need no file of their own."""

import sys
from typing import Any

import torch

from torch_xla._compat import checkpointing, closed_lists, engine, storages, symbolic, transformer
from torch_xla._compat.wrapping import Function, wrap
from torch_xla._core import pending, timeline, torch_module


def _seed_too(original: Function, seed: int) -> None:
    original(seed)
    torch_module.manual_seed_all(seed)


def _with_xla(original: Function) -> list[str]:
    return [*original(), "xla"]


def _set_determinism(original: Function, mode: bool, *args: Any, **kwargs: Any) -> None:
    """Kernels and programs look at the setting when they run, not when they are recorded."""
    try:
        if mode != torch.are_deterministic_algorithms_enabled():
            pending.finish()
    finally:
        original(mode, *args, **kwargs)


def _compile_without_inductor(
    original: Function, backend: object, graph: Any, inputs: list[Any], **options: Any
) -> Any:
    """Inductor, the default of `torch.compile`, writes no code for our device."""
    values = [*inputs, *(node.meta.get("example_value") for node in graph.graph.nodes)]
    if any(isinstance(value, torch.Tensor) and value.device.type == "xla" for value in values):
        return torch._dynamo.lookup_backend("openxla")(graph, inputs)
    return original(backend, graph, inputs, **options)


def apply() -> None:
    torch._register_device_module("xla", torch_module)
    wrap("__call__", _compile_without_inductor, torch._TorchCompileInductorWrapper)
    wrap("_seed_custom_device", _seed_too, torch.random)
    wrap("_set_deterministic_algorithms", _set_determinism, torch._C, is_checked=False)
    optimizers = sys.modules["torch.optim.optimizer"]
    wrap("_get_fused_kernels_supported_devices", _with_xla, optimizers)
    # Optimizers then loop over their parameters in C++, which halves the time to record them.
    foreach_users = torch.utils._foreach_utils, optimizers
    wrap("_get_foreach_kernels_supported_devices", _with_xla, *foreach_users)
    wrap("_start_trace", timeline.join_torch_profiler, torch.autograd.profiler.profile)
    wrap("__exit__", timeline.leave_torch_profiler, torch.autograd.profiler.profile)
    for part in (checkpointing, closed_lists, engine, storages, symbolic, transformer):
        part.install()
