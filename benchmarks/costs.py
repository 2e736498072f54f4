"""Figures beyond whole steps, each beside the CPU's. The command line may name some of them."""

import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import torch

import torch_xla
from benchmarks import models
from benchmarks.workloads import tagging

Action = Callable[[], object]


def seconds(action: Action, device: str = "xla") -> float:
    start = time.perf_counter()
    action()
    if device == "xla":
        torch_xla.sync(wait=True)
    return time.perf_counter() - start


def compare(title: str, prepare: Callable[[str], Action], warm_up: int = 5, turns: int = 7) -> None:
    actions = {device: prepare(device) for device in ("cpu", "xla")}
    times = [
        [seconds(actions[device], device) for device in actions] for _ in range(warm_up + turns)
    ]
    eager, ours = (1e3 * statistics.median(column) for column in zip(*times[warm_up:], strict=True))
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
    compare("distilgpt2, 32 tokens, static cache, warm", static, warm_up=3, turns=3)
    if len(outputs) != 1:
        sys.exit("The tokens differ.")


def gpt_step(device: str, batch: int = 8) -> Action:
    return tagging(device, models.Gpt(2048, 128, 256, 4, 4), 2048, batch, 128)


def autocast() -> None:
    def prepare(device: str) -> Action:
        return torch.autocast(device, torch.bfloat16)(gpt_step(device))  # type: ignore[no-any-return]

    compare("GPT training under bf16 autocast", prepare)


def batch() -> None:
    for size in (4, 40):
        compare(f"GPT training, batch of {size}", partial(gpt_step, batch=size), warm_up=4, turns=3)


def depth() -> None:
    for layers in (4, 40):
        step = tagging("xla", models.Gpt(128, 16, 32, 2, layers), 128, 4, 16)
        slowest = max(seconds(step) for _ in range(5))
        print(f"Compiling a training step of {layers} layers: {slowest:.1f} s", flush=True)


if __name__ == "__main__":
    os.environ["XLA_PERSISTENT_CACHE_MB"] = "0"
    figures = {figure.__name__: figure for figure in (generation, autocast, batch, depth)}
    for name in sys.argv[1:] or figures:
        figures[name]()
