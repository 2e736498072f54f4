"""Showing which devices hold which part of a tensor."""

import itertools
import math
import re

import torch

from torch_xla import runtime
from torch_xla._distributed import spmd as _spmd

_TILED = re.compile(r"\{devices=\[([\d,]+)\]([\d,]+)( last_tile_dim_replicate)?\}")


def visualize_sharding(sharding: str, **looks: object) -> str:
    """Prints and returns a grid with the devices of each shard, given a tensor's `sharding_spec`.

    A row holds the shards along the last dimension. It is plain text, whatever `looks` asks for.
    """
    if found := _TILED.fullmatch(sharding):
        counts, devices = (numbers.split(",") for numbers in found.group(1, 2))
        shape = [int(count) for count in counts]
        if math.prod(shape) != len(devices):
            raise ValueError(f"{sharding} names {len(devices)} devices for {shape} shards.")
        copies = shape.pop() if found[3] else 1
    elif sharding == "{replicated}":
        devices = [str(index) for index in range(runtime.global_runtime_device_count())]
        shape, copies = [1], len(devices)
    else:
        raise ValueError(f"Expected the sharding of a marked or computed tensor, not {sharding!r}.")
    cells = [
        f"{runtime.device_type()} {','.join(devices[start : start + copies])}"
        for start in range(0, len(devices), copies)
    ]
    padded = (cell.ljust(max(map(len, cells))) for cell in cells)
    rows = (" | ".join(itertools.islice(padded, shape[-1])) for _ in range(math.prod(shape[:-1])))
    grid = "\n".join(f"| {row} |" for row in rows)
    print(grid)
    return grid


def visualize_tensor_sharding(t: torch.Tensor, **kwargs: object) -> str:
    return visualize_sharding(_spmd.sharding_spec(t), **kwargs)
