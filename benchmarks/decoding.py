"""Tokens a second from SmolLM2-135M, beside llama.cpp where that is installed."""

import importlib
import importlib.util
import json
import sys
import time
from collections.abc import Callable
from typing import Any

import torch

from benchmarks import llama_cpp
from benchmarks.processes import in_new_process, print_row

CHECKPOINT = "HuggingFaceTB/SmolLM2-135M-Instruct"
WEIGHTS = {"f32": torch.float32, "bf16": torch.bfloat16, "int8": torch.float32}
RUNNERS = {"Eager": "cpu", "Lazuli": "xla", "Lazuli, `torch.compile`": "compiled"}
PROMPT = torch.tensor([[6403, 1980, 253, 655, 665]])
TOKENS = 64
WARM_UP_SECONDS = {"compiled": 30}


def load(weights: str, quantizes: bool = True) -> Any:
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(CHECKPOINT, dtype=WEIGHTS[weights])
    if weights == "int8" and quantizes:
        torchao = importlib.import_module("torchao.quantization")
        torchao.quantize_(model, torchao.Int8WeightOnlyConfig())
    return model


def compiled_decoding(model: Any) -> Callable[[], object]:
    """A loop with a static cache that, like `llama-bench`, starts from one token."""
    from transformers import StaticCache

    cache = StaticCache(model.config, max_cache_len=TOKENS + 1)

    def next_token(token: torch.Tensor) -> Any:
        return model(token, past_key_values=cache).logits.argmax(-1)

    first = PROMPT[:, :1].to("xla")
    next_token(first).item()  # which allocates the cache
    step = torch.compile(next_token, backend="openxla", fullgraph=True)

    def decode() -> None:
        cache.reset()
        token = first
        for _ in range(TOKENS):
            token = step(token)
            token.item()

    return decode


@torch.no_grad()
def measure(runner: str, weights: str) -> float:
    if runner == "llama.cpp":
        return llama_cpp.tokens_a_second(load(weights, quantizes=False), weights, TOKENS)
    device = "cpu" if runner == "cpu" else "xla"
    if device == "xla":
        importlib.import_module("torch_xla")
    model = load(weights).to(device)

    def generate() -> object:
        lengths = {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS}
        return model.generate(PROMPT.to(device), do_sample=False, **lengths).cpu()

    decode = compiled_decoding(model) if runner == "compiled" else generate

    def seconds() -> float:
        start = time.perf_counter()
        decode()
        return time.perf_counter() - start

    seconds()
    warm_up = 0.0
    while warm_up < WARM_UP_SECONDS.get(runner, 0):
        warm_up += seconds()
    return TOKENS / min(seconds() for _ in range(2))


def bytes_a_second() -> float:
    """How fast all threads read an array that no cache holds."""
    array = torch.ones(1 << 27)
    marks = [time.perf_counter()]
    for _ in range(5):
        array.sum()
        marks.append(time.perf_counter())
    return array.nbytes / float(torch.tensor(marks, dtype=torch.float64).diff().min())


def print_decoding(rounds: int) -> None:
    runners = RUNNERS | ({"llama.cpp": "llama.cpp"} if llama_cpp.is_installed() else {})
    count = sum(tensor.numel() for tensor in load("bf16").parameters())
    bandwidth = bytes_a_second()
    share = f"Our best, as a share of {bandwidth / 1e9:.0f} GB/s"
    print_row("Tokens a second", *runners, share, is_head=True)
    for weights, width in zip(WEIGHTS, (4, 2, 1), strict=True):
        if weights == "int8" and not importlib.util.find_spec("torchao"):
            continue
        best = dict.fromkeys(runners.values(), 0.0)
        for runner in [*best] * rounds:
            uses_device = runner in ("xla", "compiled")
            speed = in_new_process(__name__, runner, weights, uses_device=uses_device)
            best[runner] = max(best[runner], speed)
        ours = max(best["xla"], best["compiled"]) * count * width / bandwidth
        print_row(weights, *(f"{speed:.1f}" for speed in best.values()), f"{ours:.0%}")
    print()


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:3])))
