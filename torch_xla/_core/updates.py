"""An optimizer's step after an op that may yet turn out to fail.

The device undoes such a step's writes to its own tensors. This does the rest: the counts that an
optimizer keeps on the host, and the state that it made in that step.
"""

import threading
import weakref
from dataclasses import dataclass
from typing import Any

import torch
from torch.optim.optimizer import (
    Optimizer,
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from torch_xla import _XLAC


class _Snapshot:
    def __init__(self, optimizer: Optimizer, device: int, time: int) -> None:
        self.optimizer, self.device, self.time = weakref.ref(optimizer), device, time
        self._states = {
            key: dict(state) if isinstance(state, dict) else state
            for key, state in optimizer.state.items()
        }
        self._counts = [
            (value, value.item())
            for state in self._states.values()
            if isinstance(state, dict)
            for value in state.values()
            if isinstance(value, torch.Tensor) and value.is_cpu and value.dim() == 0
        ]

    def restore(self) -> None:
        if (optimizer := self.optimizer()) is not None:
            optimizer.state.clear()
            optimizer.state.update(self._states)
            for count, value in self._counts:
                count.detach().fill_(value)


@dataclass
class _LastStep:
    syncs: int
    was_in_doubt: bool = True


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.syncs = 0
        self.snapshots: list[_Snapshot] = []


_state = _ThreadState()
_last_steps: "weakref.WeakKeyDictionary[Optimizer, _LastStep]" = weakref.WeakKeyDictionary()


def _settle(*_: object, has_yet_to_run: bool = False) -> None:
    """Restores what a failure has undone, and forgets what none can undo any more."""
    snapshots, _state.snapshots = _state.snapshots, []
    for snapshot in reversed(snapshots):
        if _XLAC._was_undone(snapshot.time):
            snapshot.restore()
        elif has_yet_to_run or _XLAC._time_in_doubt(snapshot.device) is not None:
            _state.snapshots.insert(0, snapshot)


def after_sync() -> None:
    _state.syncs += 1
    if _state.snapshots:
        _settle()


def _device_of(optimizer: Optimizer) -> int | None:
    if not torch.compiler.is_compiling():
        for group in optimizer.param_groups:
            for parameter in group["params"]:
                return parameter.device.index if parameter.is_xla else None
    return None


def _before_step(optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if (device := _device_of(optimizer)) is None:
        return
    _settle()
    if optimizer not in _last_steps:
        _last_steps[optimizer] = _LastStep(_state.syncs)
        optimizer.register_state_dict_pre_hook(_settle)
        optimizer.register_load_state_dict_pre_hook(_settle)
    time = _XLAC._time_in_doubt(device) or _XLAC._time_at_risk()
    has_closure = any(map(callable, (*args[1:], *kwargs.values())))  # its ops are still to come
    if time is not None or (has_closure and _last_steps[optimizer].was_in_doubt):
        _state.snapshots.append(_Snapshot(optimizer, device, time or 0))


def _after_step(optimizer: Optimizer, *_: object) -> None:
    if (device := _device_of(optimizer)) is None or (last := _last_steps.get(optimizer)) is None:
        return
    time = _XLAC._time_in_doubt(device)
    marks_steps = last.syncs != _state.syncs
    last.syncs, last.was_in_doubt = _state.syncs, time is not None
    own = [snapshot for snapshot in _state.snapshots if snapshot.optimizer() is optimizer]
    if own and time is not None:
        own[-1].time = time
    try:
        if time is not None and not marks_steps:
            _XLAC._resolve_doubts(device)  # or the error would come some steps later
    finally:
        _settle(has_yet_to_run=_XLAC._time_at_risk() is not None)


def install() -> None:
    register_optimizer_step_pre_hook(_before_step)
    register_optimizer_step_post_hook(_after_step)
