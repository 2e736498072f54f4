"""A Lightning accelerator for any PJRT plugin. Lightning's own is available only on a TPU.

trainer = lightning.Trainer(accelerator=torch_xla.lightning.XLAAccelerator())
"""

import torch
from lightning.pytorch import accelerators

from torch_xla.experimental import plugins

_Devices = int | list[int]


class XLAAccelerator(accelerators.XLAAccelerator):
    """For `Trainer` and `Fabric`. `devices` is 1, all of them, or a list of one index."""

    @staticmethod
    def name() -> str:
        return "xla"

    @staticmethod
    def auto_device_count() -> int:  # type: ignore[override]
        return plugins._chosen().physical_chip_count()  # Lightning may fork after asking

    @staticmethod
    def is_available() -> bool:  # type: ignore[override]
        return XLAAccelerator.auto_device_count() > 0

    @staticmethod
    def parse_devices(devices: _Devices | str) -> _Devices:
        count = XLAAccelerator.auto_device_count()
        if isinstance(devices, str):
            numbers = [int(number) for number in devices.split(",") if number.strip()]
            devices = numbers if "," in devices else int(devices)
        if devices == -1:
            return count
        if devices not in (1, count, *([index] for index in range(count))):
            raise ValueError(
                f"devices is {devices!r}, but has to be 1, all {count}, "
                f"or a list of one index below {count}."
            )
        return devices

    @staticmethod
    def get_parallel_devices(devices: _Devices) -> list[torch.device]:
        chosen = XLAAccelerator.parse_devices(devices)
        return [
            torch.device("xla", i) for i in (range(chosen) if isinstance(chosen, int) else chosen)
        ]
