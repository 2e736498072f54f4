"""Figures beyond whole steps, each beside the CPU's. The command line may name some of them."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial, reduce

import torch

import torch_xla
from benchmarks import measure, models
from benchmarks.workloads import gpt, tagging
from torch_xla.debug import metrics

Action = Callable[[], object]


def seconds(action: Action, device: str = "xla") -> float:
    start = time.perf_counter()
    action()
    if device == "xla":
        torch_xla.sync(wait=True)
    return time.perf_counter() - start


def medians_ms(actions: list[tuple[Action, str]], warm_up: int, turns: int) -> list[float]:
    times = [[seconds(*each) for each in actions] for _ in range(warm_up + turns)]
    return [1e3 * statistics.median(column) for column in zip(*times[warm_up:], strict=True)]


def compare(title: str, prepare: Callable[[str], Action], warm_up: int = 5, turns: int = 7) -> None:
    eager, ours = medians_ms([(prepare(each), each) for each in ("cpu", "xla")], warm_up, turns)
    print(f"{title}: {ours:.1f} ms, eager {eager:.1f} ms ({eager / ours:.2f}x)", flush=True)


def generation() -> None:
    from transformers import AutoModelForCausalLM

    def prepare(device: str, **options: str) -> Action:
        model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").to(device)
        prompt = torch.tensor([[464, 3139, 286, 4881, 318]]).to(device)
        generate = partial(model.generate, max_new_tokens=32, min_new_tokens=32, pad_token_id=0)
        return lambda: outputs.add(str(generate(prompt, do_sample=False, **options).tolist()))

    outputs: set[str] = set()
    prepare("cpu")()  # or the first device would pay for what transformers imports late
    compare("distilgpt2, 32 tokens, first call", prepare, warm_up=0, turns=1)
    static = partial(prepare, cache_implementation="static")
    compare("distilgpt2, 32 tokens, static cache, warm", static, warm_up=3, turns=7)
    if len(outputs) != 1:
        sys.exit("The tokens differ.")


def autocast() -> None:
    def prepare(device: str) -> Action:
        return torch.autocast(device, torch.bfloat16)(gpt(device))  # type: ignore[no-any-return]

    compare("GPT training under bf16 autocast", prepare)


def batch() -> None:
    for size in (4, 40):
        eager, ours = (
            measure.Measurement(sys.executable, runner, "GPT training", size).figures()
            for runner in ("eager", "xla")
        )
        print(
            f"GPT training, batch of {size}: {ours['step_ms']:.0f} ms and {ours['peak_mb']:.0f} MB,"
            f" eager {eager['step_ms']:.0f} ms and {eager['peak_mb']:.0f} MB",
            flush=True,
        )


def recording() -> None:
    def prepare(device: str) -> Action:
        x = torch.rand(4, 4).to(device)
        return lambda: reduce(lambda y, _: (y @ x.t() * 0.5).tanh().add_(x), range(200), x)

    actions = {device: prepare(device) for device in ("cpu", "xla")}
    times: dict[str, list[float]] = {device: [] for device in actions}
    for _ in range(50):
        for device, action in actions.items():
            times[device].append(seconds(action, "cpu"))
            torch_xla.sync(wait=True)
    eager, ours = (1e3 * statistics.median(each) for each in times.values())
    print(f"Recording an op on a tiny tensor: {ours:.2f} µs, running it {eager:.2f} µs", flush=True)


def replay() -> None:
    model, ids = models.Gpt(128, 16, 32, 2, 8).to("xla"), torch.randint(128, (4, 16)).to("xla")

    def passes(forward: Callable[[torch.Tensor], torch.Tensor]) -> None:
        for _ in range(20):
            model.zero_grad()
            forward(ids).square().mean().backward()
            torch_xla.sync()

    ways = model, torch.compile(model, backend="openxla")
    traced, replayed = medians_ms([(partial(passes, way), "xla") for way in ways], 2, 15)
    print(
        f"Tiny GPT, forward and backward, with torch.compile: {replayed / 20:.2f} ms,"
        f" traced {traced / 20:.2f} ms ({traced / replayed:.2f}x)",
        flush=True,
    )


def depth() -> None:
    if os.environ.get("XLA_TIER") != "compiled":
        variables = {**os.environ, "XLA_TIER": "compiled"}
        subprocess.run(
            [sys.executable, "-m", "benchmarks.costs", "depth"], env=variables, check=True
        )
        return
    seconds(lambda: torch.ones(1).to("xla").neg_())  # which loads the compiler
    for layers, width in (4, 32), (40, 48):  # of one width, they would share programs
        step = tagging("xla", models.Gpt(128, 16, width, 2, layers), 128, 4, 16)
        torch_xla.sync(wait=True)
        metrics.clear_all()
        for _ in range(3):
            seconds(step)
        total = (metrics.metric_data("CompileTime") or (0, 0))[1] / 1e9
        print(f"Compiling the first steps of {layers} layers: {total:.1f} s", flush=True)


if __name__ == "__main__":
    os.environ["XLA_PERSISTENT_CACHE_MB"] = "0"
    figures = {
        each.__name__: each for each in (generation, autocast, batch, recording, replay, depth)
    }
    for name in sys.argv[1:] or figures:
        figures[name]()
