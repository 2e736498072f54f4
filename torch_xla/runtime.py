"""The runtime: its kind of device, its replicas and its cache."""

import os

from torch_xla import _XLAC
from torch_xla.experimental import plugins


def device_type() -> str:
    """Such as `'CPU'`. It does not start the client."""
    return plugins._device_type().split("_")[0]


def initialize_cache(path: str | os.PathLike[str], readonly: bool = False) -> None:
    """Keeps compiled programs in `path` instead of the default folder."""
    _XLAC._use_cache_folder(os.path.abspath(path), readonly)


def get_num_cached_compilation_graph() -> int:
    return _XLAC._programs_in_memory()
