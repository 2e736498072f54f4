"""Streams and events. Ops take effect in the order of their calls, so all streams are one."""

import contextlib
from typing import Self

import torch

from torch_xla._core.devices import DeviceLike, resolved


class Stream(torch.Stream):
    def __new__(cls, device: DeviceLike = None, priority: int = 0) -> Self:
        return super().__new__(cls, resolved(device), priority=priority)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        pass


class Event(torch.Event):
    """One with `enable_timing` waits for the work before it as it is recorded."""

    def __new__(  # type: ignore[misc]
        cls, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> torch.Event:
        # PyTorch's methods refuse an instance of a subclass.
        return torch.Event(
            resolved(None),
            enable_timing=enable_timing,
            blocking=blocking,
            interprocess=interprocess,
        )


def current_stream(device: DeviceLike = None) -> Stream:
    return Stream(device)


def set_stream(stream: torch.Stream) -> None:
    if stream.device.type != "xla":
        raise ValueError(f"Expected a stream of an xla device, but got one of {stream.device}.")


def stream(stream: torch.Stream | None) -> contextlib.AbstractContextManager[None]:
    if stream is not None:
        set_stream(stream)
    return contextlib.nullcontext()
