"""Checkpoint files for models that do not fit the host's memory twice."""

import os
from pathlib import Path
from typing import Any

import torch

from torch_xla._core import nested as _nested
from torch_xla._distributed import shards as _shards
from torch_xla.core import xla_model


class TensorReference:
    """In a file written by PyTorch/XLA, the place of a tensor that has a file of its own."""

    def __init__(self, tid: int) -> None:
        self.tid = tid


def save(
    data: Any, path: str | os.PathLike[str], master_only: bool = True, global_master: bool = False
) -> None:
    """Like `xm.save`, but brings one storage at a time to the host. The file is `torch.save`'s."""
    _shards.require_all_saved(data, master_only, global_master)
    xla_model.unlazy(_nested.find(data, _nested.is_on_xla))
    if not master_only or xla_model.is_master_ordinal(local=not global_master):
        torch.save(data, path)


def load(path: str | os.PathLike[str]) -> Any:
    """What `save` wrote, here or in PyTorch/XLA, with the tensors on the CPU."""

    def read(reference: TensorReference) -> Any:
        file = Path(f"{os.fspath(path)}.tensors", f"tensor_{int(reference.tid)}.pt")
        return torch.load(file, map_location="cpu")

    with torch.serialization.safe_globals([TensorReference]):
        data = torch.load(path, map_location="cpu")
    return _nested.replace(data, lambda value: isinstance(value, TensorReference), read)
