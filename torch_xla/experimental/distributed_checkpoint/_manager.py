import atexit
import copy
import logging
import os
import signal
import threading
import warnings
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import checkpoint as dcp
from torch.distributed.checkpoint.stateful import Stateful

from torch_xla import _XLAC
from torch_xla._compat.private import pytree
from torch_xla._core import steps
from torch_xla._distributed import group as _group
from torch_xla._distributed import launch, replicas
from torch_xla.experimental.distributed_checkpoint._folders import Folders, Writer
from torch_xla.experimental.distributed_checkpoint._planners import SPMDLoadPlanner, SPMDSavePlanner

_State = dict[str, Any]


class _Termination:
    """Holds a SIGTERM back until one more checkpoint has been saved, or for too long."""

    _SECONDS_OF_GRACE = 30

    def __init__(self) -> None:
        self.is_due = False
        self._before = signal.signal(signal.SIGTERM, self._handle) or signal.SIG_DFL
        self._process = os.getpid()

    def _handle(self, *_: object) -> None:
        if self.is_due or os.getpid() != self._process:
            return self.release()
        self.is_due = True
        self._timer = threading.Timer(
            self._SECONDS_OF_GRACE, os.kill, (self._process, signal.SIGTERM)
        )
        self._timer.daemon = True
        self._timer.start()

    def release(self) -> None:
        if self.is_due:
            self._timer.cancel()
        self.is_due = False
        signal.signal(signal.SIGTERM, self._before)
        signal.raise_signal(signal.SIGTERM)


_termination: _Termination | None = None


_unheard: set[Future[None]] = set()  # the saves that may fail, or have, with nobody told


@atexit.register
def _fail_if_a_save_has() -> None:
    if any(save.done() for save in _unheard):
        _XLAC._fail_at_exit()


def _log_failure(save: Future[None]) -> None:
    """The program may end without asking for the result."""
    if error := save.exception():
        logging.getLogger(__name__).error("A checkpoint could not be saved: %r", error)
    else:
        _unheard.discard(save)


def _snapshot(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.detach().to("cpu", copy=True)
    return copy.deepcopy(value)


def _own_process_group() -> Any:
    """Saves run on another thread, so they cannot share a group with the training."""
    if not dist.is_initialized():
        raise RuntimeError(
            "With several processes, call torch.distributed.init_process_group first."
        )
    _group.finish_exchanges()
    is_local = replicas.on_loopback() and "GLOO_SOCKET_IFNAME" not in os.environ
    with launch.environment({"GLOO_SOCKET_IFNAME": "lo"} if is_local else {}):
        return dist.new_group(backend="gloo")


class CheckpointManager:
    """Saves a checkpoint in `path/<step>` every `save_interval` steps.

    A checkpoint appears only once it is complete, and older ones beyond `max_to_keep` (0 keeps all)
    are removed only then. Files that no manager wrote are left alone. Each replica gets back what
    it saved. With `chkpt_on_preemption`, a SIGTERM takes effect after the next call of `save` or
    `save_async`, which then saves whatever the step, or after 30 seconds.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        save_interval: int,
        max_to_keep: int | None = 0,
        max_pending_async: int = 1,
        num_of_threads: int = 1,
        process_group: dist.ProcessGroup | None = None,
        chkpt_on_preemption: bool = True,
    ) -> None:
        global _termination
        if min(save_interval, max_pending_async, num_of_threads) < 1 or (max_to_keep or 0) < 0:
            raise ValueError(
                "save_interval, max_pending_async and num_of_threads have to be positive, "
                "and max_to_keep must not be negative."
            )
        if "://" in os.fspath(path):
            raise ValueError(f"{path} is no local folder. Mount the storage, and give its path.")
        self.base_path, self.save_interval = Path(path).absolute(), save_interval
        self.max_to_keep = max_to_keep or 0
        self._folders = Folders(self.base_path)
        self._most_pending, self._threads = max_pending_async, num_of_threads
        self._pending: deque[Future[None]] = deque()
        self._writer = ThreadPoolExecutor(1, "xla-checkpoints")
        if process_group is None and replicas.place().size > 1:
            process_group = _own_process_group()
        self._processes = process_group
        self._watches = chkpt_on_preemption
        is_main = threading.current_thread() is threading.main_thread()
        if chkpt_on_preemption and is_main and _termination is None:
            _termination = _Termination()

    def all_steps(self) -> list[int]:
        """The steps whose checkpoints are complete."""
        return sorted(self._folders.saved())

    def reached_preemption(self, step: int) -> bool:
        """Whether any process has got a SIGTERM. All of them have to ask."""
        if not self._watches:
            return False
        is_due = _termination is not None and _termination.is_due
        return any(_group.group_of().gather_bytes(b"due" * is_due))

    def should_save(self, step: int) -> bool:
        return self.reached_preemption(step) or step % self.save_interval == 0

    def save(self, step: int, state_dict: _State, force: bool = False) -> bool:
        """Returns whether a checkpoint was due."""
        return self._save(step, state_dict, force, waits=True)

    def save_async(self, step: int, state_dict: _State, force: bool = False) -> bool:
        """Copies the state to the host, and writes it on another thread.

        A later save or `join()` raises its error, if any. Without one, the exit status is 1.
        """
        return self._save(step, state_dict, force, waits=False)

    def join(self) -> None:
        self._wait_until(0)

    def restore(self, step: int, state_dict: _State) -> None:
        """Loads into `state_dict` in place."""
        self.join()
        saved = self._folders.saved()
        if step not in saved:
            raise ValueError(f"{self.base_path} has the steps {sorted(saved)}, but not {step}.")
        self._run(dcp.load, state_dict, checkpoint_id=saved[step], planner=SPMDLoadPlanner())

    def _run(self, function: Any, state: _State, **options: Any) -> None:
        warnings.filterwarnings("ignore", "torch.distributed is disabled, unavailable or uninit")
        alone = self._processes is None
        try:
            function(state, process_group=self._processes, no_dist=alone, **options)
        except dcp.CheckpointException as error:  # which `except Exception` would miss
            raise next(iter(error.failures.values()))[0] from error

    def _wait_until(self, pending: int) -> None:
        while self._pending and (len(self._pending) > pending or self._pending[0].done()):
            _unheard.discard(self._pending[0])
            self._pending.popleft().result()

    def _save(self, step: int, state: _State, force: bool, waits: bool) -> bool:
        if step < 0:
            raise ValueError(f"The step is {step}, but must not be negative.")
        is_last = self.reached_preemption(step)
        if not (force or is_last or step % self.save_interval == 0):
            return False
        if _XLAC._started():
            steps.sync()
        if waits or is_last:
            self.join()
            self._write(int(step), state)
        else:
            self._wait_until(self._most_pending - 1)
            plain = {k: v.state_dict() if isinstance(v, Stateful) else v for k, v in state.items()}
            copied = pytree.tree_map(_snapshot, plain)
            self._pending.append(self._writer.submit(self._write, int(step), copied))
            _unheard.add(self._pending[-1])
            self._pending[-1].add_done_callback(_log_failure)
        if is_last and _termination is not None and _termination.is_due:
            _termination.release()
        return True

    def _on_first_process(self, action: Callable[[], Any]) -> Any:
        """Every process gets its result, or its error."""
        if self._processes is None:
            return action()
        outcome: list[Any] = [None, None]
        if self._processes.rank() == 0:
            try:
                outcome[0] = action()
            except Exception as error:
                outcome[1] = error
        dist.broadcast_object_list(outcome, group=self._processes, group_src=0)
        if outcome[1] is not None:
            raise outcome[1]
        return outcome[0]

    def _write(self, step: int, state: _State) -> None:
        def commit() -> None:
            self._folders.commit(draft, step)
            self._folders.discard(draft)
            self._folders.prune(step, self.max_to_keep)

        draft = self.base_path / self._on_first_process(lambda: self._folders.begin(step).name)
        try:
            writer = Writer(draft, thread_count=self._threads)
            self._run(dcp.save, state, storage_writer=writer, planner=SPMDSavePlanner())
            self._on_first_process(commit)
        except BaseException:
            self._folders.discard(draft)
            raise
