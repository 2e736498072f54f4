"""Times whole jobs on the CPU and on the device, in turns: default settings and an empty cache."""

import importlib
import json
import math
import pkgutil
import statistics
import sys
import time
from typing import TypedDict

import torch

from benchmarks import jobs
from benchmarks.measure import peak_mb
from benchmarks.processes import in_new_process

JOBS = [module.name for module in pkgutil.iter_modules(jobs.__path__)]


class Run(TypedDict):
    seconds: float
    peak_mb: float
    result: list[float]
    tolerance: float


def measure(name: str, device: str) -> Run:
    """The job's own imports are not timed, but Lazuli's is."""
    module = importlib.import_module(f"benchmarks.jobs.{name}")
    torch.manual_seed(0)
    start = time.perf_counter()
    if device == "xla":
        importlib.import_module("torch_xla")
    result = [float(number) for number in module.job(device)]
    return Run(
        seconds=time.perf_counter() - start,
        peak_mb=peak_mb(),
        result=result,
        tolerance=getattr(module, "TOLERANCE", 1e-3),
    )


def run_job(name: str, device: str) -> Run:
    run: Run = in_new_process("benchmarks.whole", name, device, uses_device=device == "xla")
    return run


def print_jobs(names: list[str], rounds: int) -> None:
    print("| Job | CPU, s | Lazuli, s | Peak memory over the CPU's |\n| --- | --- | --- | --- |")
    gains = []
    for name in names:
        turns = [[run_job(name, each) for each in ("cpu", "xla")] for _ in range(rounds)]
        cpu, ours = (min(runs, key=lambda run: run["seconds"]) for runs in zip(*turns, strict=True))
        pairs = zip(ours["result"], cpu["result"], strict=True)
        if not all(math.isclose(got, want, rel_tol=cpu["tolerance"]) for got, want in pairs):
            sys.exit(f"{name}: Lazuli gives {ours['result']}, the CPU {cpu['result']}.")
        gains.append(cpu["seconds"] / ours["seconds"])
        times = f"{cpu['seconds']:.1f} | {ours['seconds']:.1f} ({gains[-1]:.2f}x)"
        print(f"| {name} | {times} | {ours['peak_mb'] / cpu['peak_mb']:.2f}x |", flush=True)
    print(f"| Geometric mean | | {statistics.geometric_mean(gains):.2f}x | |\n")


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:3])))
