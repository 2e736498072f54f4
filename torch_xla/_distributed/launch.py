"""Starting one process for each device, and ending them all when one fails."""

import contextlib
import multiprocessing
import multiprocessing.connection
import os
import pickle
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, cast

import torch

from torch_xla import _XLAC
from torch_xla._compat import private
from torch_xla._distributed import group, replicas, spmd
from torch_xla.experimental import plugins

_SECONDS_TO_STOP = 3

_is_in_use = False


class _Failure(NamedTuple):
    when: float
    trace: str
    pickled: bytes


class _WorkerTraceback(Exception):
    """Shows where a worker raised, as the cause of the error that the launch raises."""


@contextlib.contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


def is_in_use() -> bool:
    """Whether this process runs, or has run, a function that was launched."""
    return _is_in_use or replicas.STORE_VARIABLE in os.environ


def _run(fn: Callable[..., object], index: int, args: Sequence[Any]) -> None:
    global _is_in_use
    _is_in_use = True
    fn(index, *args)
    group.finish_exchanges()
    if _XLAC._started():
        _XLAC._wait(_XLAC._current_device())


def _describe(error: BaseException) -> _Failure:
    when, trace = time.monotonic(), "".join(traceback.format_exception(error))
    try:
        return _Failure(when, trace, pickle.dumps(error))
    except Exception:
        return _Failure(when, trace, b"")


def _work(
    fn: Callable[..., object], args: Sequence[Any], variables: Mapping[str, str], report: Connection
) -> None:
    private.signal_at_parents_death(signal.SIGKILL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which stops us
    os.environ.update(variables)  # a fork server has older ones
    here = replicas.place()
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(max(torch.get_num_threads() // here.local_size, 1))
    try:
        _run(fn, here.rank, args)
    except BaseException as error:
        if isinstance(error, SystemExit) and not error.code:
            return group.finish_exchanges()
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
        report.send(_describe(error))
        os._exit(1)  # at a normal exit it would wait for the others


class _Worker:
    def __init__(
        self,
        context: Any,
        fn: Callable[..., object],
        args: Sequence[Any],
        variables: dict[str, str],
    ) -> None:
        self.rank = variables["RANK"]
        self.reports, theirs = context.Pipe(duplex=False)
        self.process = context.Process(target=_work, args=(fn, args, variables, theirs))
        self.failure: _Failure | None = None
        with theirs, environment(variables):
            self.process.start()

    def awaited(self) -> list[Any]:
        return [self.process.sentinel] + ([] if self.reports.closed else [self.reports])

    def has_failed(self) -> bool:
        status = self.process.exitcode  # first, so that a report is not overtaken by the exit
        if not self.reports.closed and self.reports.poll():
            with self.reports, contextlib.suppress(EOFError, OSError):
                self.failure = self.reports.recv()
        return self.failure is not None or bool(status)

    def error(self) -> BaseException:
        if self.failure is None:
            status = self.process.exitcode
            how = f"exited with status {status}"
            if status < 0:
                how = f"was killed by signal {-status} ({signal.strsignal(-status)})"
            return RuntimeError(f"The worker of rank {self.rank} {how}.")
        try:
            error = pickle.loads(self.failure.pickled)
        except Exception:
            error = None
        if not isinstance(error, Exception):
            error = RuntimeError(self.failure.trace.splitlines()[-1])
        error.__cause__ = _WorkerTraceback(f"on rank {self.rank}\n{self.failure.trace}")
        error.add_note(f"Raised by the worker of rank {self.rank}.")
        return cast(Exception, error)


def _first_error(workers: Sequence[_Worker]) -> BaseException | None:
    """Waits until all have finished or one has failed."""
    while True:
        running = [worker for worker in workers if worker.process.exitcode is None]
        if any(worker.has_failed() for worker in workers):
            break
        if not running:
            return None
        # A worker's own children inherit its sentinel, and may keep it open.
        awaited = [handle for worker in running for handle in worker.awaited()]
        multiprocessing.connection.wait(awaited, timeout=1)
    time.sleep(0.2)  # the others may notice a killed worker before we do
    failed = [worker for worker in workers if worker.has_failed()]
    return min(failed, key=lambda worker: worker.failure.when if worker.failure else 0).error()


def _stop(workers: Sequence[_Worker]) -> None:
    for worker in workers:
        worker.process.terminate()
    deadline = time.monotonic() + _SECONDS_TO_STOP
    for worker in workers:
        worker.process.join(max(deadline - time.monotonic(), 0))
        worker.process.kill()
        worker.process.join()
        worker.reports.close()


def launch(
    fn: Callable[..., object],
    args: Sequence[Any] = (),
    start_method: str = "spawn",
    debug_single_process: bool = False,
) -> None:
    """Calls `fn(index, *args)` in one process for each device, and waits for them all.

    With one device, or in a process that `torchrun` started, it calls `fn` in place. If a worker
    fails, the others are stopped and its error is raised here.
    """
    if spmd.is_spmd():
        raise RuntimeError("Under SPMD one process drives all devices, so call `fn` directly.")
    if replicas.is_worker():
        return _run(fn, replicas.place().local_rank, args)
    plugin = plugins._chosen()
    count = 1 if debug_single_process else plugin.physical_chip_count()
    if count <= 1:
        return _run(fn, 0, args)
    if _XLAC._started() and (start_method == "fork" or plugins._device_type() != "CPU"):
        raise RuntimeError(
            "This process has already used the xla device, so it cannot start workers that use "
            "it. Move the first use of the device into the function that is launched."
        )
    context = multiprocessing.get_context(start_method)
    workers: list[_Worker] = []
    with tempfile.TemporaryDirectory(prefix="torch_xla-") as folder:
        try:
            for rank in range(count):
                variables = replicas.Place(rank, count, rank, count).variables()
                variables[replicas.STORE_VARIABLE] = os.path.join(folder, "store")
                workers.append(_Worker(context, fn, tuple(args), variables))
            error = _first_error(workers)
        finally:
            _stop(workers)
    if error is not None:
        raise error
