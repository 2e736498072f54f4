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

from benchmarks.workloads import GPU_WORKLOADS, WORKLOADS

Figures = dict[str, float]

WARM_UP_STEPS, BATCHES, SECONDS, PATIENCE_SECONDS = 5, 7, 2, 30
_WARM = "warm"


def peak_mb() -> float:
    """`ru_maxrss` would start from the parent's peak."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def is_compiled() -> bool:
    from torch_xla.debug import metrics

    return metrics.metric_data("ExecuteTime") is not None


def measure(runner: str, peer_device: str, workload: str, *sizes: int) -> Figures:
    torch.manual_seed(0)
    if runner == "xla":
        import torch_xla

    step = (WORKLOADS | GPU_WORKLOADS)[workload]("xla" if runner == "xla" else peer_device, *sizes)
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
    warm_up_s = sum(seconds for seconds, _ in warm_up)
    while runner == "xla" and not is_compiled() and warm_up_s < PATIENCE_SECONDS:
        warm_up_s += run(1)[0]
    print(_WARM, flush=True)
    sys.stdin.read()
    steps = max(3, int(SECONDS / BATCHES / run(2)[0]))
    figures = {
        "step_ms": 1e3 * statistics.median(run(steps)[0] for _ in range(BATCHES)),
        "warm_up_s": warm_up_s,
        "result": warm_up[-1][1],
        "peak_mb": peak_mb(),
    }
    if runner == "eager":
        with FlopCounterMode(display=False) as counter:
            step()
        figures["gflop"] = counter.get_total_flops() / 1e9
    return figures


class Measurement:
    """A process that warms up at once, and is timed only when it is asked for its figures.

    Its folder holds only the benchmarks, so that another interpreter finds its own torch_xla, and
    its cache of programs starts empty.
    """

    def __init__(
        self, python: str, runner: str, workload: str, *sizes: int, peer_device: str = "cpu"
    ) -> None:
        self._name = f"{workload} under {runner}"
        self._folder = tempfile.TemporaryDirectory()
        folder = Path(self._folder.name)
        (folder / "benchmarks").symlink_to(Path(__file__).resolve().parent)
        self._errors = folder / "errors"
        with self._errors.open("w") as errors:
            self.process = subprocess.Popen(
                [python, "-m", __name__, runner, peer_device, workload, *map(str, sizes)],
                cwd=folder,
                env={**os.environ, "XLA_PERSISTENT_CACHE_PATH": str(folder)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )

    def wait_until_warm(self) -> None:
        for line in self.process.stdout or ():
            if line.strip() == _WARM:
                return

    def figures(self) -> Figures:
        with self._folder:
            printed = self.process.communicate()[0]
            if self.process.returncode != 0:
                status, errors = self.process.returncode, self._errors.read_text()
                raise ChildProcessError(f"{self._name} ended with status {status}:\n{errors}")
        figures: Figures = json.loads(printed.splitlines()[-1])
        return figures


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], sys.argv[2], sys.argv[3], *map(int, sys.argv[4:]))))
