"""Where `torch.save` and `torch.distributed.checkpoint` can be met on their way to a file."""

import dataclasses
import functools
import importlib
from collections.abc import Callable
from typing import Any

import torch

from torch_xla._compat.wrapping import Function, wraps


def is_inside_an_op() -> bool:
    """As in a kernel that is written in Python, which must not wait for its own graph."""
    below_autograd = torch._C._dispatch_tls_is_dispatch_key_excluded(
        torch._C.DispatchKey.AutogradFunctionality
    )
    return below_autograd and not torch.is_inference_mode_enabled()


def open_files_with(choose: Callable[[object, Function], Any]) -> None:
    """`torch.save`, by whatever name, writes to `choose(file, opener)`, not to `opener()`."""

    @wraps(torch.serialization, "_open_zipfile_writer")
    def open_archive(original: Function, file: Any) -> Any:
        return choose(file, functools.partial(original, file))

    @wraps(torch.serialization, "_open_file_like")
    def open_file(original: Function, name_or_buffer: Any, mode: str) -> Any:
        opener = functools.partial(original, name_or_buffer, mode)
        return choose(name_or_buffer, opener) if "w" in mode else opener()


def before_distributed_save(action: Callable[[Any, Any], None]) -> None:
    """`action` gets the state and the storage writer."""
    saver = importlib.import_module("torch.distributed.checkpoint.state_dict_saver")

    @wraps(saver, "_save_state_dict")
    def save(
        original: Function, state_dict: Any, storage_writer: Any, *args: Any, **kwargs: Any
    ) -> Any:
        action(state_dict, storage_writer)
        return original(state_dict, storage_writer, *args, **kwargs)


def set_default_planners(for_saving: Function, for_loading: Function) -> None:
    """For the calls of `torch.distributed.checkpoint` that name none."""
    for module, name, make in (
        ("state_dict_saver", "_save_state_dict", for_saving),
        ("state_dict_loader", "_load_state_dict", for_loading),
    ):

        @wraps(importlib.import_module(f"torch.distributed.checkpoint.{module}"), name)
        def run(original: Function, *args: Any, _make: Function = make, **kwargs: Any) -> Any:
            if "planner" in kwargs and kwargs["planner"] is None:
                kwargs["planner"] = _make()
            return original(*args, **kwargs)


def with_prefix(plan: Any, prefix: str) -> Any:
    """A plan of `FileSystemWriter`, with names of files that begin with `prefix`."""
    names = type(plan.storage_data)(prefix + plan.storage_data.prefix)
    return dataclasses.replace(plan, storage_data=names)


def data_files(metadata: Any) -> set[str]:
    return {place.relative_path for place in metadata.storage_data.values()}


def forget_plans(planner: Any) -> None:
    planner._enable_plan_caching = False
