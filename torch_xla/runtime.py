"""The runtime: its kind of device, its replicas and its cache."""

import os
import socket

from torch_xla import _XLAC
from torch_xla._distributed import replicas as _replicas
from torch_xla._distributed.spmd import is_spmd, use_spmd  # noqa: F401
from torch_xla.experimental import plugins


def device_type() -> str:
    """Such as `'CPU'`. It does not start the client."""
    return plugins._device_type().split("_")[0]


def set_device_type(pjrt_device: str) -> None:
    """Sets `PJRT_DEVICE`, which cannot change once the device has been used."""
    if _XLAC._started() and pjrt_device.upper() != plugins._device_type():
        raise RuntimeError(
            f"The device type cannot become {pjrt_device}: {device_type()} is in use already."
        )
    os.environ["PJRT_DEVICE"] = pjrt_device


def is_bf16_supported() -> bool:
    """XLA has bfloat16 on every backend, if need be by computing in float32."""
    return True


def initialize_cache(path: str | os.PathLike[str], readonly: bool = False) -> None:
    """Keeps compiled programs in `path` instead of the default folder."""
    _XLAC._use_cache_folder(os.path.abspath(path), readonly)


def get_num_cached_compilation_graph() -> int:
    return _XLAC._programs_in_memory()


def world_size() -> int:
    """The number of replicas: 1, unless `torch_xla.launch` or `torchrun` started this process."""
    return _replicas.place().size


def global_ordinal() -> int:
    return _replicas.place().rank


def local_ordinal() -> int:
    """This replica's number among those on its host."""
    return _replicas.place().local_rank


def host_index() -> int:
    return plugins._chosen().host_index()


def get_master_ip() -> str:
    """The address at which the replicas meet. No cloud's metadata server is asked."""
    return socket.gethostbyname(os.environ.get("MASTER_ADDR") or "127.0.0.1")


def process_index() -> int:
    return global_ordinal()


def process_count() -> int:
    return world_size()


def local_process_count() -> int:
    return _replicas.place().local_size


def addressable_device_count() -> int:
    """The devices of this process. Under SPMD they count as one."""
    return _XLAC._device_count()


def local_device_count() -> int:
    return local_process_count() * addressable_device_count()


def global_device_count() -> int:
    return process_count() * addressable_device_count()


def addressable_runtime_device_count() -> int:
    """The devices of this process, also under SPMD."""
    return _XLAC._real_device_count()


def global_runtime_device_count() -> int:
    return process_count() * addressable_runtime_device_count()


def global_runtime_device_attributes() -> list[dict[str, object]]:
    return [{"name": f"{device_type()}:{i}"} for i in range(global_runtime_device_count())]
