"""Times whole jobs on the CPU and on the device, in turns: default settings and an empty cache."""

import importlib
import json
import math
import os
import pkgutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import TypedDict

import torch

from benchmarks import jobs
from benchmarks.measure import peak_mb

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


def in_new_process(name: str, device: str) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "benchmarks").symlink_to(Path(__file__).resolve().parent)
        own = {"XLA_PERSISTENT_CACHE_PATH": folder} if device == "xla" else {"USE_TORCH_XLA": "0"}
        done = subprocess.run(
            [sys.executable, "-m", "benchmarks.whole", name, device],
            cwd=folder,
            env={**os.environ, **own},
            capture_output=True,
            text=True,
            check=False,
        )
    if done.returncode != 0:
        sys.exit(f"{name} failed on {device}:\n{done.stderr}")
    run: Run = json.loads(done.stdout.splitlines()[-1])
    return run


def print_jobs(names: list[str], rounds: int) -> None:
    print("| Job | CPU, s | Lazuli, s | Peak memory over the CPU's |\n| --- | --- | --- | --- |")
    gains = []
    for name in names:
        turns = [[in_new_process(name, each) for each in ("cpu", "xla")] for _ in range(rounds)]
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
