"""The spans of what the device does, for our own profiler and for PyTorch's."""

import threading
import weakref
from typing import Any, NamedTuple

from torch_xla import _XLAC

_ACTIVITIES = {
    "LazyTracing": "tracing",
    "CompileTime": "compiling",
    "ExecuteTime": "running",
    "InterpretTime": "interpreting",
    "TransferToDeviceTime": "transfer to device",
    "TransferFromDeviceTime": "transfer from device",
}


class Span(NamedTuple):
    name: str
    start: int  # in nanoseconds since the epoch
    end: int


class Listener:
    """Hears the spans that end between its making and `stop`."""

    def __init__(self) -> None:
        wait_for_devices()
        self._stop = weakref.finalize(
            self, _XLAC._stop_listening_to_spans, _XLAC._listen_to_spans()
        )

    def stop(self) -> list[list[Span]]:
        """Rows of spans of one name, none of which overlap."""
        wait_for_devices()
        rows: dict[str, list[list[Span]]] = {activity: [] for activity in _ACTIVITIES.values()}
        for metric, start, end in sorted(self._stop() or [], key=lambda span: span[1]):
            name = _ACTIVITIES.get(metric, metric)
            row = next((row for row in rows.setdefault(name, []) if row[-1].end <= start), [])
            if not row:
                rows[name].append(row)
            row.append(Span(f"xla: {name}", start, end))
        return [row for group in rows.values() for row in group]


def wait_for_devices() -> None:
    """A run is reported once somebody has seen it end. A failure stays with the thread that it
    belongs to, so another thread does the waiting."""
    if _XLAC._started() and not _XLAC._is_forked():
        for index in range(_XLAC._device_count()):
            waiter = threading.Thread(target=_XLAC._wait, args=(index,))
            waiter.start()
            waiter.join()


def join_torch_profiler(original: Any, profile: Any) -> None:
    if profile.use_cpu:
        profile._xla_listener = Listener()
    original(profile)


def leave_torch_profiler(original: Any, profile: Any, *error: object) -> Any:
    if listener := vars(profile).pop("_xla_listener", None):
        for row in listener.stop():
            _XLAC._add_row_to_torch_profiler(row)
    return original(profile, *error)
