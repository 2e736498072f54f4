"""The part that times the benchmarks beside eager PyTorch and Inductor."""

import itertools
import math
import os
import sys
import threading
import time

from benchmarks.measure import Figures, Measurement
from benchmarks.workloads import GPU_WORKLOADS, WORKLOADS
from tools.gpu_check.processes import WORKERS
from tools.gpu_check.report import Section, table, verbatim

_RUNNERS = {"eager": "Eager", "xla": "Lazuli", "inductor": "Inductor"}
_SECONDS_TO_TIME = 3


def _cell(row: dict[str, Figures], runner: str) -> str:
    if runner not in row:
        return "no result"
    gain = f" ({row['eager']['step_ms'] / row[runner]['step_ms']:.2f}x)" if "eager" in row else ""
    return f"{row[runner]['step_ms']:.2f}{'' if runner == 'eager' else gain}"


def _kill_at(deadline: float, measurement: Measurement) -> threading.Timer:
    timer = threading.Timer(deadline - time.monotonic(), measurement.process.kill)
    timer.daemon = True
    timer.start()
    return timer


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
    turns = iter(waiting)
    while time.monotonic() < deadline and (batch := list(itertools.islice(turns, 2 * WORKERS))):
        started = [
            Measurement(sys.executable, runner, name, peer_device=device) for name, runner in batch
        ]
        timers = [_kill_at(deadline - _SECONDS_TO_TIME * len(batch), each) for each in started]
        for measurement, timer in zip(started, timers, strict=True):
            measurement.wait_until_warm()
            timer.cancel()
        for (name, runner), measurement in zip(batch, started, strict=True):
            _kill_at(deadline, measurement)
            try:
                row = results[name]
                row[runner] = measurement.figures()
                got, want = row[runner]["result"], row.get("eager", row[runner])["result"]
                if not math.isclose(got, want, rel_tol=1e-2):
                    faults.append(f"{name} under {runner} gives {got}, and eagerly {want}.")
            except ChildProcessError as error:
                heading, _, errors = str(error).partition("\n")
                faults.append(f"{heading}\n{errors[-600:]}")
            report()
    return not faults and all("xla" in row for row in results.values())
