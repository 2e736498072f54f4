"""The older form of `torch_xla.launch`, known as `xmp`, and helpers for its workers."""

import os
import tempfile
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import filelock
import torch

from torch_xla._distributed import group as _group
from torch_xla._distributed import launch as _launch
from torch_xla._distributed import replicas as _replicas
from torch_xla.experimental import plugins

_Result = TypeVar("_Result")


def spawn(
    fn: Callable[..., object],
    args: Sequence[Any] = (),
    nprocs: int | None = None,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> None:
    """Calls `fn(index, *args)` for each device, or in place if `nprocs` is 1.

    It always waits for the workers, so `join` and `daemon` make no difference.
    """
    if nprocs not in (None, 1) and nprocs != (count := plugins._chosen().physical_chip_count()):
        raise ValueError(
            f"nprocs is {nprocs}, but has to be None, 1 or the number of devices, {count}. "
            "On the CPU, CPU_NUM_DEVICES sets that number."
        )
    _launch.launch(fn, args, start_method, debug_single_process=nprocs == 1)


class MpSerialExecutor:
    """Lets one worker of a host at a time run a function, such as a download."""

    def run(self, fn: Callable[[], _Result]) -> _Result:
        if _replicas.place().size == 1:
            return fn()
        # A file, since each spawned worker makes its own instance as it imports the program.
        job = f"torch_xla-{os.getuid()}-{os.environ.get('MASTER_PORT')}"
        stem = os.environ.get(_replicas.STORE_VARIABLE, os.path.join(tempfile.gettempdir(), job))
        _group.finish_exchanges()
        with filelock.FileLock(stem + ".lock", is_singleton=True):
            return fn()


class MpModelWrapper:
    """Holds a model on the CPU, which forked workers share until each moves it to its device."""

    def __init__(self, model: torch.nn.Module) -> None:
        self._model = model

    def to(self, device: torch.device | str) -> torch.nn.Module:
        return MpSerialExecutor().run(lambda: self._model.to(device))
