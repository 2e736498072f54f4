"""Being told when a tensor has been computed."""

import threading
from collections.abc import Callable

import torch

from torch_xla import _XLAC
from torch_xla._core import devices as _devices


def on_ready_callback(tensor: torch.Tensor, callback: Callable[[torch.Tensor], object]) -> None:
    """Launches what is pending, and calls `callback(tensor)` on another thread when it has run."""
    index = _devices.index_of(tensor.device)
    _XLAC._sync(index, False, False)

    def wait_and_call() -> None:
        _XLAC._wait(index)
        callback(tensor)

    threading.Thread(target=wait_and_call, name="xla-callback").start()


def on_ready_event(tensor: torch.Tensor) -> threading.Event:
    event = threading.Event()
    on_ready_callback(tensor, lambda _: event.set())
    return event
