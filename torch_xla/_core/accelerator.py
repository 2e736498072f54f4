"""`torch.accelerator`, whose list of devices is closed.

Where PyTorch has no accelerator, the user's own code is told of `xla`. Libraries are not, as they
would go on to pin memory and capture graphs. A call that names an xla device is always ours.
"""

import functools
from typing import Any

import torch

from torch_xla._compat.wrapping import Function, wrap
from torch_xla._core import callers, torch_module

_ANSWERS: dict[str, Function] = {
    "is_available": torch_module.is_available,
    "current_accelerator": lambda check_available=False: torch.device("xla"),
    "device_count": torch_module.device_count,
    "current_device_index": torch_module.current_device,
    "set_device_index": torch_module.set_device,
    "device_index": torch_module.device,
    "synchronize": torch_module.synchronize,
    "current_stream": torch_module.current_stream,
    "set_stream": torch_module.set_stream,
    "empty_cache": torch_module.empty_cache,
    "memory_allocated": torch_module.memory_allocated,
    "max_memory_allocated": torch_module.max_memory_allocated,
    "get_memory_info": torch_module.mem_get_info,
}
_pytorch_has_one = torch.accelerator.is_available


def _names_xla(argument: object) -> bool:
    device = argument.device if isinstance(argument, torch.Stream) else argument
    return isinstance(device, str | torch.device) and str(device).startswith("xla")


def _answer(ours: Function, original: Function, *args: Any, **kwargs: Any) -> Any:
    is_ours = any(map(_names_xla, args)) or (callers.is_called_by_user() and not _pytorch_has_one())
    return (ours if is_ours else original)(*args, **kwargs)


def install() -> None:
    for name, ours in _ANSWERS.items():
        wrap(name, functools.partial(_answer, ours), torch.accelerator, is_checked=False)
