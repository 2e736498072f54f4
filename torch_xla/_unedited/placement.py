"""Moving the work of a script that names no device.

Modules move when they are called, and the tensors that the script itself makes start on the device.
Datasets and libraries keep theirs on the CPU. Where the two kinds meet in an op, the core copies.
"""

import contextlib
import inspect
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn
from torch.optim.optimizer import register_optimizer_step_pre_hook

from torch_xla import _XLAC, runtime
from torch_xla._compat import unedited as compat
from torch_xla._compat.wrapping import Function, wrap
from torch_xla._core import callers, nested
from torch_xla._unedited import arrays
from torch_xla._unedited.cuda_names import Script


class _Thread(threading.local):
    loads_data = False


_thread = _Thread()
_checked_loaders: "weakref.WeakSet[Any]" = weakref.WeakSet()
_seen: "weakref.WeakValueDictionary[int, nn.Module]" = weakref.WeakValueDictionary()


def _moves_things() -> bool:
    if Script.chooses_devices or _thread.loads_data or torch.compiler.is_compiling():
        return False
    return not _XLAC._is_forked() and torch.utils.data.get_worker_info() is None


def _make(original: Function, *args: Any, **kwargs: Any) -> Any:
    is_free = (
        kwargs.get("device") is None and "out" not in kwargs and not any(map(torch.is_tensor, args))
    )
    if (
        is_free
        and _moves_things()
        and callers.is_called_by_user()
        and not compat.has_default_device()
    ):
        kwargs["device"] = "xla"
    return original(*args, **kwargs)


def _adopt(module: nn.Module) -> None:
    _seen[id(module)] = module
    if any(each.is_cpu for each in module.parameters()) and not any(
        each.is_meta for each in module.parameters()
    ):
        module.to("xla")
    for each in module.parameters(recurse=False):
        arrays.keep_on_device(each)


def _call_module(original: Function, module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
    if _moves_things():
        has_left = any(each is not None and each.is_cpu for each in compat.own_parameters(module))
        if has_left or id(module) not in _seen:
            _adopt(module)
    return original(module, *args, **kwargs)


def _requires_grad(original: Function, tensor: torch.Tensor, requires_grad: bool = True) -> Any:
    """The engine would refuse a gradient from another device."""
    is_fresh = tensor.is_cpu and requires_grad and not tensor.requires_grad
    if is_fresh and _moves_things() and callers.is_called_by_user():
        tensor.data = tensor.to("xla")
    return original(tensor, requires_grad)


def _bring_state_along(optimizer: torch.optim.Optimizer, *_: object) -> None:
    """It may have been loaded before the model moved."""
    for parameter, state in optimizer.state.items():
        if (
            isinstance(parameter, torch.Tensor)
            and parameter.device.type == "xla"
            and isinstance(state, dict)
        ):
            for name, value in state.items():
                if isinstance(value, torch.Tensor) and value.is_cpu and name != "step":
                    state[name] = value.to(parameter.device)


@contextlib.contextmanager
def _loading_data() -> Iterator[None]:
    before, _thread.loads_data = _thread.loads_data, True
    try:
        yield
    finally:
        _thread.loads_data = before


def _fetch(original: Function, iterator: Any) -> Any:
    with _loading_data():
        return original(iterator)


def _globals_used_by(dataset: object) -> list[object]:
    names = "__getitem__", "__iter__", "__len__"
    methods = [getattr(type(dataset), name, None) for name in names]
    return [
        method.__globals__.get(name)
        for method in methods
        if inspect.isfunction(method)
        for name in method.__code__.co_names
    ]


def _start_loading(original: Function, loader: Any) -> Any:
    """Workers cannot use the device, and single samples are quicker to fetch on the CPU."""
    wants_host = loader.num_workers > 0 or not Script.chooses_devices
    if wants_host and _XLAC._started() and loader not in _checked_loaders:
        for tensor in nested.find(
            [loader.dataset, _globals_used_by(loader.dataset)], nested.is_on_xla
        ):
            if not tensor.requires_grad:
                tensor.data = tensor.cpu()
        _checked_loaders.add(loader)
    with _loading_data():
        return original(loader)


def _assert_close(original: Function, *args: Any, **kwargs: Any) -> None:
    original(*args, **{"check_device": False} | kwargs)


def install() -> None:
    _XLAC._mix_devices()
    if runtime.device_type() == "CPU":
        _XLAC._draw_on_host()
    arrays.install()
    compat.wrap_factories(_make, compat.MAKERS)
    compat.wrap_fetching(_fetch)
    wrap("__iter__", _start_loading, torch.utils.data.DataLoader)
    wrap("__call__", _call_module, nn.Module, is_checked=False)
    wrap("requires_grad_", _requires_grad, torch.Tensor, is_checked=False)
    wrap("assert_close", _assert_close, torch.testing)
    register_optimizer_step_pre_hook(_bring_state_along)
