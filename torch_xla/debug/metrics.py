"""Counters, and metrics with samples, of what the device has done."""

from collections.abc import Iterable
from typing import TypeAlias

from torch_xla import _XLAC

_Data: TypeAlias = tuple[int, float, tuple[tuple[float, float], ...]]

_SHORT_METRICS = ("CompileTime", "ExecuteTime", "TransferToDeviceTime", "TransferFromDeviceTime")
_PERCENTILES = (1, 5, 10, 20, 50, 80, 90, 95, 99)


def counter_names() -> list[str]:
    return list(_XLAC._counters())


def counter_value(name: str) -> int | None:
    return _XLAC._counters().get(name)


def metric_names() -> list[str]:
    return list(_XLAC._metrics())


def metric_data(name: str) -> _Data | None:
    """The number of samples, their sum, and the last 1,024 as (time, value). Times are in ns."""
    return _XLAC._metrics().get(name.replace("ServerTime", "DeviceTime"))


def clear_counters() -> None:
    _XLAC._clear_counters()


def clear_metrics() -> None:
    _XLAC._clear_metrics()


def clear_all() -> None:
    clear_counters()
    clear_metrics()


def executed_fallback_ops() -> list[str]:
    """The ops that ran PyTorch's CPU kernel for want of a lowering."""
    others = ("xla::", "interpreted::", "aten::_local_scalar_dense")
    return [name for name in counter_names() if "::" in name and not name.startswith(others)]


def _duration(nanoseconds: float) -> str:
    text = ""
    for unit, size, width in (("h", 3600e9, 2), ("m", 60e9, 2), ("s", 1e9, 2), ("ms", 1e6, 3)):
        count, nanoseconds = divmod(nanoseconds, size)
        if count:
            text += f"{count:0{width}.0f}{unit}"
    return f"{text}{nanoseconds / 1e3:07.3f}us"


def _size(count: float) -> str:
    power = next((p for p in (4, 3, 2, 1) if count >= 1024**p), 0)
    return f"{count / 1024**power:.2f}{('B', 'KB', 'MB', 'GB', 'TB')[power]}"


def _metric_report(name: str, data: _Data) -> str:
    def show(value: float) -> str:
        if name.endswith(("Time", "Tracing")):
            return _duration(value)
        return _size(value) if name.endswith("boundData") else f"{value:.2f}"

    count, total, samples = data
    lines = [f"Metric: {name}", f"  TotalSamples: {count}", f"  Accumulator: {show(total)}"]
    values = sorted(value for _, value in samples)
    if seconds := samples[-1][0] - samples[0][0]:
        lines.append(f"  ValueRate: {show(sum(values) / seconds)} / second")
        lines.append(f"  Rate: {len(values) / seconds:g} / second")
    marks = (f"{p}%={show(values[len(values) * p // 100])}" for p in _PERCENTILES)
    return "\n".join([*lines, f"  Percentiles: {'; '.join(marks)}", ""])


def _report(counters_wanted: Iterable[str], metrics_wanted: Iterable[str]) -> str:
    metrics, counters = _XLAC._metrics(), _XLAC._counters()
    parts = [_metric_report(name, metrics[name]) for name in metrics_wanted if name in metrics]
    parts += [f"Counter: {n}\n  Value: {counters[n]}\n" for n in counters_wanted if n in counters]
    return "".join(parts)


def metrics_report() -> str:
    return _report(counter_names(), metric_names())


def short_metrics_report(
    counter_names: Iterable[str] | None = None, metric_names: Iterable[str] | None = None
) -> str:
    """The main figures, or those named, and each op that ran on the CPU."""
    on_host = [name for name in _XLAC._counters() if name.startswith("aten::")]
    counters = dict.fromkeys([*(counter_names or ("CachedCompile", "MarkStep")), *on_host])
    return _report(counters, metric_names or _SHORT_METRICS)
