"""Times one workload under one runner, in a process of its own, and prints a line of JSON."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.workloads import WORKLOADS

Figures = dict[str, float]

WARM_UP_STEPS, BATCHES, SECONDS = 5, 7, 2


def peak_mb() -> float:
    """`ru_maxrss` would start from the parent's peak."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def measure(runner: str, workload: str, *sizes: int) -> Figures:
    torch.manual_seed(0)
    if runner == "xla":
        import torch_xla

    step = WORKLOADS[workload]("xla" if runner == "xla" else "cpu", *sizes)
    step = torch.compile(step) if runner == "inductor" else step

    def run(steps: int) -> tuple[float, float]:
        start = time.perf_counter()
        for _ in range(steps):
            result = step()
            if runner == "xla":
                torch_xla.sync()
        value = result.item()
        return (time.perf_counter() - start) / steps, value

    warm_up = [run(1) for _ in range(WARM_UP_STEPS)]
    steps = max(3, int(SECONDS / BATCHES / run(2)[0]))
    figures = {
        "step_ms": 1e3 * statistics.median(run(steps)[0] for _ in range(BATCHES)),
        "warm_up_s": sum(seconds for seconds, _ in warm_up),
        "result": warm_up[-1][1],
        "peak_mb": peak_mb(),
    }
    if runner == "eager":
        with FlopCounterMode(display=False) as counter:
            step()
        figures["gflop"] = counter.get_total_flops() / 1e9
    return figures


def in_new_process(python: str, runner: str, workload: str, *sizes: int) -> Figures:
    """In a folder that holds only the benchmarks, so that another interpreter finds its own
    torch_xla, and with an empty cache of programs."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "benchmarks").symlink_to(Path(__file__).resolve().parent)
        command = [python, "-m", "benchmarks.measure", runner, workload, *map(str, sizes)]
        settings = {**os.environ, "XLA_PERSISTENT_CACHE_PATH": folder}
        done = subprocess.run(command, cwd=folder, env=settings, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{workload} failed under {runner}:\n{done.stderr}")
    figures: Figures = json.loads(done.stdout.splitlines()[-1])
    return figures


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], sys.argv[2], *map(int, sys.argv[3:]))))
