"""Naming and choosing devices."""

from typing import TypeAlias

import torch

from torch_xla import _XLAC
from torch_xla._compat.dynamo import uncompiled
from torch_xla.experimental import plugins

DeviceLike: TypeAlias = torch.device | str | int | None


def index_of(device: DeviceLike) -> int:
    """`None`, `''` and `'xla'` stand for this thread's default device."""
    if isinstance(device, int):
        return device
    named = torch.device(device or "xla")
    if named.type != "xla":
        raise ValueError(f"Expected an xla device, but got {named}.")
    return _XLAC._current_device() if named.index is None else named.index


def resolved(device: DeviceLike) -> torch.device:
    return torch.device("xla", index_of(device))


@uncompiled
def device_count() -> int:
    """The number of devices that this process can use."""
    return _XLAC._device_count()


@uncompiled
def device(index: int | None = None) -> torch.device:
    """This thread's default device. Giving an index makes that device the default."""
    if index is None and _XLAC._is_forked():  # naming the device is no use of it
        return resolved(None)
    count = device_count()
    if index is not None:
        if not 0 <= index < count:
            raise IndexError(f"There is no device xla:{index}; this process has {count}.")
        _XLAC._set_current_device(index)
    return resolved(None)


def devices() -> list[torch.device]:
    return [torch.device("xla", index) for index in range(device_count())]


def real_devices() -> list[str]:
    """The hardware behind each device, such as `'CPU:0'`."""
    return [f"{plugins._device_type()}:{index}" for index in range(device_count())]


def manual_seed(seed: int, device: DeviceLike = None) -> None:
    """Seeds one device's generator. `torch.manual_seed` seeds them all."""
    _XLAC._default_generator(index_of(device)).manual_seed(seed)
