"""`torch.xla`, where PyTorch looks for a device's generator, autocast types and the like."""

import contextlib
from collections.abc import Iterable, Iterator

import torch

from torch_xla import _XLAC
from torch_xla._core.devices import DeviceLike, device_count, index_of
from torch_xla._core.streams import Event, Stream, current_stream, set_stream, stream

__all__ = ["Event", "Stream", "current_stream", "device_count", "set_stream", "stream"]

default_stream = current_stream

_initialized = True  # or torch.utils.checkpoint does not restore our generator


def _lazy_init() -> None:
    """The client starts with the first tensor, and PyTorch calls this for more than that."""


def is_available() -> bool:
    return True


def is_initialized() -> bool:
    return _XLAC._started()


def current_device() -> int:
    return _XLAC._current_device()


def set_device(device: DeviceLike) -> None:
    _XLAC._set_current_device(index_of(device))


@contextlib.contextmanager
def device(device: DeviceLike) -> Iterator[None]:
    before = current_device()
    set_device(device)
    try:
        yield
    finally:
        set_device(before)


def synchronize(device: DeviceLike = None) -> None:
    _XLAC._sync(index_of(device), True, False)


def get_device_name(device: DeviceLike = None) -> str:
    return _XLAC._device_kind(index_of(device))


def memory_allocated(device: DeviceLike = None) -> int:
    """Pending tensors have no memory yet."""
    return _XLAC._memory_use(index_of(device))[0]


def max_memory_allocated(device: DeviceLike = None) -> int:
    """Since the process began."""
    return _XLAC._memory_use(index_of(device))[1]


def mem_get_info(device: DeviceLike = None) -> tuple[int, int]:
    """The free bytes, and all."""
    used, _, limit = _XLAC._memory_use(index_of(device))
    return max(limit - used, 0), limit


def empty_cache() -> None:
    """Memory that is kept for reuse is given up by itself when other sizes are needed."""


def is_bf16_supported(including_emulation: bool = True) -> bool:
    return True


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.bfloat16, torch.float16]


def _generator(device: DeviceLike = None) -> torch.Generator:
    return _XLAC._default_generator(index_of(device))


def get_rng_state(device: DeviceLike = None) -> torch.Tensor:
    return _generator(device).get_state()


def set_rng_state(new_state: torch.Tensor, device: DeviceLike = None) -> None:
    _generator(device).set_state(new_state.cpu())


def initial_seed() -> int:
    return _generator().initial_seed()


def manual_seed(seed: int) -> None:
    _generator().manual_seed(seed)


def manual_seed_all(seed: int) -> None:
    _XLAC._seed_all_devices(int(seed) % 2**64)


def seed() -> None:
    _generator().seed()


def seed_all() -> None:
    manual_seed_all(_generator().seed())


def get_rng_state_all() -> list[torch.Tensor]:
    return [get_rng_state(index) for index in range(device_count())]


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    for index, state in enumerate(new_states):
        set_rng_state(state, index)
