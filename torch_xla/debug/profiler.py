"""Timelines of tracing, compiling, running and transfers, which open in Perfetto."""

import contextlib
import functools
import gzip
import json
import os
import socket
import threading
import time
import warnings
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, ParamSpec, Self, TypeVar

import torch

from torch_xla._compat import private
from torch_xla._compat.dynamo import uncompiled
from torch_xla._core import steps as _steps
from torch_xla._core import timeline as _timeline

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
_Folder = str | os.PathLike[str]


class _Recording:
    def __init__(self, folder: _Folder) -> None:
        self._folder = Path(folder, "plugins", "profile").absolute()  # where TensorBoard looks
        self._folder.mkdir(parents=True, exist_ok=True)
        self._listener = _timeline.Listener()
        self._start = time.time_ns()
        self._events: list[dict[str, Any]] = []
        self._rows: dict[int, str] = {}
        _recordings.append(self)

    def add(self, span: _timeline.Span, row: int, title: str, details: dict[str, str]) -> None:
        start = max(span.start, self._start)
        times = {"ts": (start - self._start) / 1e3, "dur": (span.end - start) / 1e3}
        self._events.append({"ph": "X", "name": span.name, "tid": row, "args": details, **times})
        self._rows[row] = title

    def finish(self) -> None:
        _recordings.remove(self)
        for row, spans in enumerate(self._listener.stop(), max(self._rows, default=0) + 1):
            for span in spans:
                self.add(span, row, span.name, {})
        titles = [
            {"ph": "M", "name": "thread_name", "tid": row, "args": {"name": title}}
            for row, title in self._rows.items()
        ]
        events = [{**event, "pid": os.getpid()} for event in titles + self._events]
        run = self._folder / datetime.now().strftime("%Y_%m_%d_%H_%M_%S_%f")
        run.mkdir(exist_ok=True)
        with gzip.open(run / f"{socket.gethostname()}.{os.getpid()}.trace.json.gz", "wt") as file:
            json.dump({"displayTimeUnit": "ms", "traceEvents": events}, file)


_recordings: list[_Recording] = []
_started_by_hand: list[_Recording] = []


def start_trace(log_dir: _Folder) -> None:
    """Records until `stop_trace`, which writes log_dir/plugins/profile/<time>/*.trace.json.gz."""
    if _started_by_hand:
        raise RuntimeError("A trace is being recorded already. Call stop_trace() first.")
    _started_by_hand.append(_Recording(log_dir))


def stop_trace() -> None:
    if not _started_by_hand:
        raise RuntimeError("No trace is being recorded. Call start_trace() first.")
    _started_by_hand.pop().finish()


class Trace:
    """Names a block of code in the timeline and in `torch.profiler`. `kwargs` are shown with it."""

    def __init__(self, name: str, **kwargs: object) -> None:
        self.name = name
        self._details = {key: str(value) for key, value in kwargs.items()}
        self._open: list[tuple[int, contextlib.ExitStack]] = []

    @uncompiled
    def __enter__(self) -> Self:
        scope = contextlib.ExitStack()
        if private.is_profiling():
            scope.enter_context(torch.profiler.record_function(self.name))
        self._open.append((time.time_ns(), scope))
        return self

    @uncompiled
    def __exit__(self, *error: object) -> None:
        start, scope = self._open.pop()
        scope.close()
        for recording in list(_recordings):
            span = _timeline.Span(self.name, start, time.time_ns())
            thread = threading.current_thread()
            recording.add(span, threading.get_native_id(), thread.name, self._details)


class StepTrace(Trace):
    """A `Trace` that is one step, with a sync before and at its end."""

    @uncompiled
    def __enter__(self) -> Self:
        _steps.sync()
        return super().__enter__()

    @uncompiled
    def __exit__(self, *error: object) -> None:
        try:
            if error[0] is None:
                _steps.sync()
        finally:
            super().__exit__(*error)


def trace_me(
    scope: str,
) -> Callable[[Callable[_Parameters, _Result]], Callable[_Parameters, _Result]]:
    """A decorator that runs the function inside `Trace(scope)`."""

    def decorate(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
        @functools.wraps(function)
        def traced(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
            with Trace(scope):
                return function(*args, **kwargs)

        return traced

    return decorate


_served_ports: set[str] = set()


def start_server(port: int, only_on_master: bool = True) -> object:
    """Lets `trace('localhost:<port>', ...)` in this process record it. No port is opened."""
    warnings.warn(
        "torch_xla opens no profiler port, so only xp.trace() and xp.trace_detached() in this "
        "process can capture it. xp.start_trace() needs no server.",
        stacklevel=2,
    )
    _served_ports.add(str(port))
    return object()


def _check_is_this_process(address: str) -> None:
    host, _, port = address.rpartition(":")
    if host not in ("localhost", "127.0.0.1", "[::1]") or port not in _served_ports:
        raise NotImplementedError(
            f"{address} is not a start_server() of this process, and no other can be captured. "
            "Call xp.start_trace() and xp.stop_trace() in the program that you want to see."
        )


def trace(
    service_addr: str,
    logdir: _Folder,
    duration_ms: int = 1000,
    num_tracing_attempts: int = 3,
    host_tracer_level: int = 2,
    device_tracer_level: int = 1,
    delay_ms: int = 0,
    timeout_s: int = 120,
    interval_s: int = 5,
) -> None:
    """Records what this process's other threads do for `duration_ms`, or until the program ends."""
    _check_is_this_process(service_addr)
    _sleep_while_program_runs(delay_ms)
    recording = _Recording(logdir)
    try:
        _sleep_while_program_runs(duration_ms)
    finally:
        recording.finish()


def _sleep_while_program_runs(milliseconds: int) -> None:
    if threading.current_thread() is threading.main_thread():
        time.sleep(milliseconds / 1e3)
    else:
        threading.main_thread().join(milliseconds / 1e3)


def trace_detached(service_addr: str, *args: Any, **kwargs: Any) -> None:
    """`trace` on a thread of its own."""
    _check_is_this_process(service_addr)
    threading.Thread(target=trace, args=(service_addr, *args), kwargs=kwargs).start()
