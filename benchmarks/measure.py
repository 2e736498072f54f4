"""Times one workload under one runner, in a process of its own, and prints a line of JSON."""

import json
import resource
import statistics
import sys
import time

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.workloads import WORKLOADS

WARM_UP_STEPS, BATCHES, SECONDS = 5, 7, 2


def measure(runner: str, workload: str) -> dict[str, float]:
    torch.manual_seed(0)
    if runner == "xla":
        import torch_xla

    step = WORKLOADS[workload]("xla" if runner == "xla" else "cpu")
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
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }
    if runner == "eager":
        with FlopCounterMode(display=False) as counter:
            step()
        figures["gflop"] = counter.get_total_flops() / 1e9
    return figures


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:3])))
