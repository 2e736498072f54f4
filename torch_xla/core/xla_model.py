"""The functions that scripts know as `xm`."""

from collections.abc import Sequence

import torch

from torch_xla import _XLAC, _devices, _steps


def xla_device(n: int | None = None, devkind: str | None = None) -> torch.device:
    return _devices.device(n)


def mark_step(wait: bool = False, reset_scope: bool = True) -> None:
    _steps.sync(wait, reset_scope)


def wait_device_ops(devices: Sequence[_devices.DeviceLike] = ()) -> None:
    """Waits for the work that has been launched, by default on all devices."""
    for device in devices or _devices.devices():
        _XLAC._wait(_devices.index_of(device))
