"""Marking where one step of a program ends."""

import contextlib
import sys
import threading
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from torch_xla import _XLAC
from torch_xla._compat.dynamo import uncompiled
from torch_xla._core import updates
from torch_xla.debug import metrics

_Options = Mapping[str, bool | int | float | str]
_Flags = dict[str, bool | int | float | str]


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.closures: list[tuple[Callable[[], object], bool, int | None]] = []
        self.worker: ThreadPoolExecutor | None = None
        self.running: list[Future[object]] = []
        self.blocks: list[tuple[bool, bool, _Flags]] = []  # the modes around each open compile()
        self.options: _Flags = {}  # of those blocks


_state = _ThreadState()
_METRICS_FILE = _XLAC._text_setting("XLA_METRICS_FILE")
_MOST_WAITING_CLOSURES = 100


def after_sync(closure: Callable[[], object], in_background: bool) -> None:
    _state.closures.append((closure, in_background, _XLAC._time_in_doubt(_XLAC._current_device())))


def _drop_undone_closures() -> None:
    """On the CPU, a failed step would not have come as far as adding them."""
    _state.closures = [each for each in _state.closures if not _XLAC._was_undone(each[2] or 0)]


def _run_closures() -> None:
    _drop_undone_closures()
    closures, _state.closures = _state.closures, []
    for closure, in_background, _ in closures:
        if in_background:
            _state.worker = _state.worker or ThreadPoolExecutor(1, "xla-step-closures")
            _state.running.append(_state.worker.submit(closure))
        else:
            closure()
    running = _state.running
    while running and (running[0].done() or len(running) > _MOST_WAITING_CLOSURES):
        running.pop(0).result()


def _append_metrics(path: str) -> None:
    report = f"[MetricsData; step={metrics.counter_value('MarkStep')}]\n{metrics.metrics_report()}"
    if path in ("STDOUT", "STDERR"):
        print(report, file=getattr(sys, path.lower()))
    else:
        with open(path, "a", encoding="utf-8") as file:
            print(report, file=file)


@uncompiled
def _sync(wait: bool = False, identify: bool = False, whole: bool = False) -> str | None:
    """`whole` keeps the graph one program. The closures are no part of it."""
    was_full = _XLAC._exchange_full_graph(True) if whole else None
    try:
        identity = _XLAC._sync(_XLAC._current_device(), wait, identify)
    except Exception:
        _drop_undone_closures()
        raise
    finally:
        if was_full is not None:
            _XLAC._exchange_full_graph(was_full)
        updates.after_sync()
    if _XLAC._narrowing_is_outdated():
        warnings.warn(
            "XLA_USE_BF16, XLA_USE_F16 or XLA_DOWNCAST_BF16 has changed since the first xla tensor "
            "was made. The setting of that time holds for the whole process.",
            stacklevel=1,
        )
    if _METRICS_FILE:
        _append_metrics(_METRICS_FILE)
    if _state.closures or _state.running:
        _run_closures()
    return identity


def sync(wait: bool = False, reset_scope: bool = True) -> None:
    """Launches this thread's pending work on its default device, then runs the step closures.

    If that work may fail on its values, it waits for it, so that the error is raised here.
    `reset_scope` is accepted for compatibility: scopes here end with their `with` blocks.
    """
    _sync(wait)


def set_custom_compile_options(options: _Options) -> None:
    """Overrides XLA's flags (the fields of its DebugOptions) from now on; `{}` clears them."""
    _XLAC._set_compile_flags(dict(options))


class _Block(contextlib.ContextDecorator):
    def __init__(
        self, full_graph: bool, name: str, most_graphs: int | None, options: _Options | None
    ) -> None:
        self._full_graph, self._name, self._options = full_graph, name, options
        self._most_graphs = most_graphs
        self._graphs: set[str] = set()

    def _is_a_step(self) -> bool:
        """Options reach just the ops of their block, so such a block cannot join another."""
        return not _state.blocks or bool(self._options)

    def __enter__(self) -> None:
        if self._is_a_step():
            _sync(identify=self._most_graphs is not None)  # which keeps later graphs whole
        options = _state.options | dict(self._options or {})
        _XLAC._set_thread_flags(options)
        was_full = _XLAC._exchange_full_graph(self._full_graph)
        _XLAC._exchange_full_graph(was_full or self._full_graph)
        _state.blocks.append((_XLAC._exchange_eager(False), was_full, _state.options))
        _state.options = options

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        was_eager, was_full, _state.options = _state.blocks.pop()
        _XLAC._exchange_eager(was_eager)
        _XLAC._exchange_full_graph(was_full)
        try:
            if error_type is not None or not self._is_a_step():
                return
            graph = _sync(identify=self._most_graphs is not None, whole=self._full_graph)
        finally:
            _XLAC._set_thread_flags(_state.options)
        if graph is None or self._most_graphs is None or graph in self._graphs:
            return
        if len(self._graphs) >= self._most_graphs:
            raise RuntimeError(
                f"{self._name} has made more than max_different_graphs={self._most_graphs} "
                "graphs. PT_XLA_DEBUG_LEVEL=1 with XLA_TIER=compiled shows how they differ."
            )
        self._graphs.add(graph)


def compile(
    f: Callable[..., Any] | None = None,
    full_graph: bool = False,
    name: str | None = None,
    max_different_graphs: int | None = None,
    custom_compile_options: _Options | None = None,
) -> Any:
    """Makes one step of a function, as a wrapper or decorator, or of a `with` block.

    It syncs on entry and exit, and switches eager mode off inside. With `full_graph`, whatever
    would cut the graph inside raises instead. Blocks inside a block join it, unless they have
    `custom_compile_options`, which hold for the block and its thread only.
    """
    name = name or getattr(f, "__qualname__", None) or "torch_xla.compile()"
    block = _Block(full_graph, name, max_different_graphs, custom_compile_options)
    return block if f is None else block(f)


def step() -> Any:
    """`compile()` with no arguments."""
    return compile()
