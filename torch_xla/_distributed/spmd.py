"""Whether SPMD is on. The variable is the one record of that, as the runtime reads it at start."""

import math
import os
import warnings

import torch

from torch_xla import _XLAC
from torch_xla._distributed import replicas


def is_spmd() -> bool:
    return _XLAC._flag_setting("XLA_USE_SPMD", False)


def require_one_process() -> None:
    if (size := replicas.place().size) > 1:
        raise NotImplementedError(
            f"SPMD drives all devices from one process, but {size} were started. "
            "Run the program without torchrun, or use data parallelism or FSDP between processes."
        )


def use_spmd(auto: bool = False) -> None:
    """Makes `xla:0` stand for all devices, among which each program is partitioned."""
    require_one_process()
    if auto:
        warnings.warn(
            "torch_xla does not search for shardings: they spread only from marked tensors.",
            stacklevel=2,
        )
    if _XLAC._started():
        _XLAC._partition()
    os.environ["XLA_USE_SPMD"] = "1"


def is_partitioned() -> bool:
    """With one device, there is nothing for SPMD to do."""
    if not is_spmd() or _XLAC._real_device_count() == 1:
        return False
    _XLAC._partition()  # the program may have set the variable late
    return True


def sharding_spec(tensor: torch.Tensor) -> str:
    found = _XLAC._tiles(tensor)
    if found is None:
        return ""
    counts, tiles = found
    copies = len(tiles) // math.prod(counts)
    if copies == len(tiles):
        return "{replicated}"
    shape = ",".join(map(str, [*counts, copies] if copies > 1 else counts))
    devices = ",".join(map(str, sorted(range(len(tiles)), key=tiles.__getitem__)))
    return f"{{devices=[{shape}]{devices}{' last_tile_dim_replicate' if copies > 1 else ''}}}"
