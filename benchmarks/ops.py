"""Single large ops in each tier, beside eager PyTorch. A step gains more, as its ops fuse."""

import importlib
import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

from benchmarks.processes import in_new_process, print_row

Case = tuple[Callable[..., Any], list[torch.Tensor]]
_TIERS = {"First tier": "direct", "Compiled": "compiled"}
_SECONDS = 0.25


def cases() -> dict[str, Case]:
    torch.manual_seed(0)
    x, positive = torch.randn(1024, 1024), torch.rand(1024, 1024) + 0.5
    index, rows = torch.randint(1024, (1024, 1024)), torch.randint(1024, (4096,))
    images, sound = torch.randn(8, 32, 64, 64), torch.randn(8, 64, 2048)
    grid = torch.rand(8, 64, 64, 2) * 2 - 1
    return {
        "grid_sample": (lambda a, b: F.grid_sample(a, b, align_corners=False), [images, grid]),
        "gather": (lambda a, i: a.gather(1, i), [x, index]),
        "scatter_add": (lambda a, i: a.scatter_add(1, i, a), [x, index]),
        "index_select": (lambda a, i: a.index_select(0, i), [x, rows]),
        "index_add": (lambda a, i: a.index_add(0, i[:1024], a), [x, rows]),
        "searchsorted": (torch.searchsorted, [x.sort().values, x]),
        "topk": (lambda a: a.topk(50), [x]),
        "sort": (torch.sort, [x]),
        "median": (lambda a: a.median(1), [x]),
        "cumsum": (lambda a: a.cumsum(1), [x]),
        "rfft": (torch.fft.rfft, [x]),
        "fft2": (torch.fft.fft2, [x]),
        "reflection padding": (lambda a: F.pad(a, (2, 2, 2, 2), "reflect"), [images]),
        "replication padding": (lambda a: F.pad(a, (2, 2, 2, 2), "replicate"), [images]),
        "bilinear resizing": (lambda a: F.interpolate(a, (96, 96), mode="bilinear"), [images]),
        "avg_pool2d": (lambda a: F.avg_pool2d(a, 3, 2), [images]),
        "conv1d": (F.conv1d, [sound, torch.randn(64, 64, 5)]),
        "conv_transpose2d": (F.conv_transpose2d, [images, torch.randn(32, 32, 2, 2)]),
        "group_norm": (lambda a: F.group_norm(a, 8), [images]),
        "fmod": (torch.fmod, [x, positive]),
        "remainder": (torch.remainder, [x, positive]),
        "lgamma": (torch.lgamma, [positive]),
        "atan2": (torch.atan2, [x, positive]),
        "logsumexp": (lambda a: a.logsumexp(1), [x]),
        "float64 sum": (torch.sum, [x.double()]),
        "float64 sums of rows": (lambda a: a.sum(1), [x.double()]),
    }


def measure(tier: str, part: str) -> dict[str, list[float]]:
    """The best milliseconds of each, in eager PyTorch and then in the tier."""
    os.environ["XLA_TIER"] = tier
    torch_xla = importlib.import_module("torch_xla")

    def seconds(op: Callable[..., Any], operands: list[torch.Tensor]) -> float:
        start = time.perf_counter()
        results = op(*operands)
        if operands[0].device.type == "xla":
            torch_xla.sync(wait=True)
        del results
        return time.perf_counter() - start

    def best(op: Callable[..., Any], operands: list[torch.Tensor]) -> float:
        times = [seconds(op, operands) for _ in range(3)]
        while sum(times[1:]) < _SECONDS:
            times.append(seconds(op, operands))
        return 1e3 * min(times)

    return {
        name: [best(op, [each.to(device) for each in operands]) for device in ("cpu", "xla")]
        for name, (op, operands) in cases().items()
        if part.lower() in name
    }


def print_ops(part: str = "") -> None:
    tiers = [in_new_process(__name__, tier, part, uses_device=True) for tier in _TIERS.values()]
    print_row("Op", "Eager, ms", *_TIERS, is_head=True)
    for name, (eager, _) in tiers[0].items():
        print_row(
            name, f"{eager:.2f}", *(f"{tier[name][0] / tier[name][1]:.2f}x" for tier in tiers)
        )
    print()


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:3])))
