"""How Lightning decides whether its TPU accelerator is available."""

from torch_xla.experimental import plugins


def num_available_devices() -> int:
    """0 unless `PJRT_DEVICE` is TPU. It loads no plugin, so the caller may still fork."""
    return plugins._chosen().physical_chip_count() if plugins._device_type() == "TPU" else 0
