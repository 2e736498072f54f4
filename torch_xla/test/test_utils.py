"""Helpers for training scripts and their tests: progress lines, summaries and isolation."""

import functools
import multiprocessing
import time
from collections.abc import Callable, Mapping
from typing import Any

from torch_xla.core import xla_model
from torch_xla.debug import metrics


def mp_test(func: Callable[..., object]) -> Callable[..., None]:
    """Runs a test in a forked process, which can use the device only if this one has not."""

    @functools.wraps(func)
    def isolated(*args: Any, **kwargs: Any) -> None:
        process = multiprocessing.get_context("fork").Process(target=func, args=args, kwargs=kwargs)
        process.start()
        process.join()
        if process.exitcode != 0:
            raise AssertionError(f"{func.__name__} ended with the status {process.exitcode}.")

    return isolated


def now(format: str = "%H:%M:%S") -> str:
    return time.strftime(format)


def get_summary_writer(logdir: str | None) -> Any:
    """None without a `logdir`. Needs the package tensorboard."""
    if not logdir:
        return None
    from torch.utils.tensorboard import SummaryWriter

    return SummaryWriter(logdir)


def close_summary_writer(summary_writer: Any) -> None:
    if summary_writer is not None:
        summary_writer.close()


def write_to_summary(
    summary_writer: Any,
    global_step: int | None = None,
    dict_to_write: Mapping[str, Any] | None = None,
    write_xla_metrics: bool = False,
) -> None:
    if summary_writer is None:
        return
    scalars = dict(dict_to_write or {})
    if write_xla_metrics:
        scalars |= {name: metrics.counter_value(name) for name in metrics.counter_names()}
        for name in metrics.metric_names():
            count, total, _ = metrics.metric_data(name) or (0, 0, ())
            scalars |= {f"{name}/TotalSamples": count, f"{name}/Accumulator": total}
    for name, value in scalars.items():
        summary_writer.add_scalar(name, value, global_step)


def _print_line(phase: str, device: Any, **fields: object) -> None:
    shown = " ".join(f"{name}={value}" for name, value in fields.items() if value is not None)
    print(f"| {phase} Device={device}/{xla_model.get_ordinal()} {shown} Time={now()}", flush=True)


def print_training_update(
    device: Any,
    step: int,
    loss: float,
    rate: float,
    global_rate: float,
    epoch: int | None = None,
    summary_writer: Any = None,
) -> None:
    figures = {"Loss": f"{loss:.5f}", "Rate": f"{rate:.2f}", "GlobalRate": f"{global_rate:.2f}"}
    _print_line("Training", device, Epoch=epoch, Step=step, **figures)
    rates = {"examples/sec": rate, "average_examples/sec": global_rate}
    write_to_summary(summary_writer, dict_to_write=rates)


def print_test_update(
    device: Any, accuracy: float | None, epoch: int | None = None, step: int | None = None
) -> None:
    shown = None if accuracy is None else f"{accuracy:.2f}"
    _print_line("Test", device, Step=step, Epoch=epoch, Accuracy=shown)
