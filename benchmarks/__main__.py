"""Times whole jobs, requests, decoding, single ops and steady steps, under each runner in turn."""

import argparse
import math
import os
import statistics
import sys
from collections.abc import Iterable
from pathlib import Path

from matplotlib import pyplot
from tqdm import tqdm

from benchmarks.decoding import print_decoding
from benchmarks.inference import MODELS, print_inference
from benchmarks.measure import Figures, Measurement
from benchmarks.ops import cases, print_ops
from benchmarks.whole import JOBS, print_jobs
from benchmarks.workloads import WORKLOADS

Results = dict[str, dict[str, Figures]]  # by workload, then by runner


def gains(results: Results, name: str) -> list[float]:
    return [row["Eager"]["step_ms"] / row[name]["step_ms"] for row in results.values()]


def print_table(results: Results, peers: list[str]) -> None:
    heads = ["Workload", "Eager, ms", *(f"{name}, ms" for name in peers)]
    heads += ["Warm-up, s", "Peak memory over eager's", "GFLOP/s"]
    rows = [heads, ["---"] * len(heads)]
    for workload, row in results.items():
        eager, ours = row["Eager"], row["Lazuli"]
        times = [row[name]["step_ms"] for name in peers]
        rows.append(
            [
                workload,
                f"{eager['step_ms']:.1f}",
                *(f"{time:.1f} ({eager['step_ms'] / time:.2f}x)" for time in times),
                f"{ours['warm_up_s']:.1f}",
                f"{ours['peak_mb'] / eager['peak_mb']:.2f}x",
                f"{1e3 * eager['gflop'] / ours['step_ms']:.0f}",
            ]
        )
    means = [f"{statistics.geometric_mean(gains(results, name)):.2f}x" for name in peers]
    rows.append(["Geometric mean", "", *means, "", "", ""])
    print("\n".join(f"| {' | '.join(row)} |" for row in rows))


def draw_chart(results: Results, peers: list[str], path: Path) -> None:
    pyplot.rcParams["svg.fonttype"] = "none"
    figure, axes = pyplot.subplots(figsize=(7, 4), layout="constrained")
    height = 0.8 / len(peers)
    for number, name in enumerate(peers):
        places = [row + height * (number + 0.5) - 0.4 for row in range(len(results))]
        bars = axes.barh(places, gains(results, name), height, label=name)
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=8)
    axes.set_yticks(range(len(results)), list(results))
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel("Speed-up over eager PyTorch")
    axes.invert_yaxis()
    axes.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", help="only those whose name contains this")
    parser.add_argument("--only", choices=("jobs", "inference", "decoding", "ops", "steps"))
    parser.add_argument("--rounds", type=int, default=2, help="the best round of each counts")
    parser.add_argument("--no-inductor", action="store_true")
    parser.add_argument("--upstream", metavar="PYTHON", help="an interpreter that has PyTorch/XLA")
    parser.add_argument("--chart", type=Path, default=Path("build/speed.svg"))
    options = parser.parse_args()
    runners = {"Eager": (sys.executable, "eager"), "Lazuli": (sys.executable, "xla")}
    if not options.no_inductor:
        runners["Inductor"] = sys.executable, "inductor"
    if options.upstream:
        runners["PyTorch/XLA"] = os.path.abspath(options.upstream), "xla"

    def chosen(part: str, names: Iterable[str]) -> list[str]:
        is_wanted = options.only in (None, part)
        return [name for name in names if is_wanted and options.k.lower() in name.lower()]

    jobs, models = chosen("jobs", JOBS), chosen("inference", MODELS)
    decodes, ops = chosen("decoding", ["decoding"]), chosen("ops", cases())
    results: Results = {name: {} for name in chosen("steps", WORKLOADS)}
    if not (jobs or models or decodes or ops or results):
        names = "; ".join([*JOBS, *MODELS, "decoding", *cases(), *WORKLOADS])
        sys.exit(f"Nothing matches. There are: {names}.")
    if jobs:
        print_jobs(jobs, options.rounds)
    if models:
        print_inference(models, options.rounds)
    if decodes:
        print_decoding(options.rounds)
    if ops:
        print_ops(options.k)
    if not results:
        return
    turns = [(work, name) for work in results for _ in range(options.rounds) for name in runners]
    for workload, name in tqdm(turns, unit="run"):
        row, figures = results[workload], Measurement(*runners[name], workload).figures()
        row[name] = min(figures, row.get(name, figures), key=lambda each: each["step_ms"])
        if not math.isclose(figures["result"], row["Eager"]["result"], rel_tol=5e-3):
            sys.exit(
                f"{workload}: {name} gives {figures['result']}, eager {row['Eager']['result']}."
            )
    peers = list(runners)[1:]
    print_table(results, peers)
    draw_chart(results, peers, options.chart)


if __name__ == "__main__":
    main()
