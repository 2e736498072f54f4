"""The older form of `torch_xla.launch`, known as `xmp`, and helpers for its workers."""

import multiprocessing
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch

from torch_xla import _launch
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
    """Lets one worker at a time run a function. Make it before the workers start."""

    def __init__(self) -> None:
        self._lock = multiprocessing.get_context("spawn").Lock()

    def run(self, fn: Callable[[], _Result]) -> _Result:
        with self._lock:
            return fn()


class MpModelWrapper:
    """Holds a model on the CPU, which forked workers share until each moves it to its device."""

    def __init__(self, model: torch.nn.Module) -> None:
        self._model = model
        self._executor = MpSerialExecutor()

    def to(self, device: torch.device | str) -> torch.nn.Module:
        return self._executor.run(lambda: self._model.to(device))
