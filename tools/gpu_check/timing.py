"""The part that times the benchmarks beside eager PyTorch and Inductor."""

import contextlib
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator

from benchmarks.measure import Figures, Measurement
from benchmarks.workloads import GPU_WORKLOADS, WORKLOADS
from tools.gpu_check.processes import WORKERS
from tools.gpu_check.report import Section, table, verbatim

_RUNNERS = {"eager": "Eager", "xla": "Lazuli", "inductor": "Inductor"}
_SECONDS_TO_TIME = 3


def _cell(row: dict[str, Figures], runner: str) -> str:
    if runner not in row:
        return "not reached, or failed"
    gain = f" ({row['eager']['step_ms'] / row[runner]['step_ms']:.2f}x)" if "eager" in row else ""
    return f"{row[runner]['step_ms']:.2f}{'' if runner == 'eager' else gain}"


@contextlib.contextmanager
def _killed_at(deadline: float, measurement: Measurement) -> Iterator[None]:
    """One that is ready has a moment to say so, even if the deadline has passed."""
    timer = threading.Timer(max(deadline - time.monotonic(), 0.1), measurement.process.kill)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def benchmarks(section: Section, deadline: float) -> bool:
    device = "cuda" if os.environ["PJRT_DEVICE"] == "CUDA" else "cpu"
    names = [*WORKLOADS, *(GPU_WORKLOADS if device == "cuda" else ())]
    results: dict[str, dict[str, Figures]] = {name: {} for name in names}
    faults: list[str] = []

    def report() -> None:
        rows = [
            [
                name,
                *(_cell(row, runner) for runner in _RUNNERS),
                *(f"{row[r]['warm_up_s']:.0f}" if r in row else "" for r in ("xla", "inductor")),
            ]
            for name, row in results.items()
        ]
        heads = ["Workload", *(f"{name}, ms" for name in _RUNNERS.values())]
        section.write(
            f"Eager and Inductor run on `{device}`. The processes warm up side by side, and are "
            "then timed one at a time.",
            table([*heads, "Lazuli's warm-up, s", "Inductor's warm-up, s"], rows),
            verbatim("\n".join(faults)),
        )

    # Inductor compiles longest, so a slow machine loses its figures first.
    waiting = [(name, runner) for name in names for runner in ("eager", "xla")]
    waiting += [(name, "inductor") for name in names]
    while waiting:
        batch, waiting = waiting[: 2 * WORKERS], waiting[2 * WORKERS :]
        warm_by = deadline - _SECONDS_TO_TIME * len(batch)
        if time.monotonic() > warm_by:
            break
        started = [
            Measurement(sys.executable, runner, name, peer_device=device) for name, runner in batch
        ]
        # Nothing may be timed while another still compiles.
        for measurement in started:
            with _killed_at(warm_by, measurement):
                measurement.wait_until_warm()
        for (name, runner), measurement in zip(batch, started, strict=True):
            row = results[name]
            try:
                with _killed_at(deadline, measurement):
                    row[runner] = measurement.figures()
                got, want = row[runner]["result"], row.get("eager", row[runner])["result"]
                if not math.isclose(got, want, rel_tol=1e-2):
                    faults.append(f"{name} under {runner} gives {got}, and eagerly {want}.")
            except ChildProcessError as error:
                if measurement.process.returncode != -signal.SIGKILL or time.monotonic() < warm_by:
                    heading, _, errors = str(error).partition("\n")
                    faults.append(f"{heading}\n{errors[-600:]}")
            report()
    report()
    return not faults and any("xla" in row for row in results.values())
