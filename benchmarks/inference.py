"""Requests to pretrained models in f32, beside ONNX Runtime and OpenVINO where those are installed.

A request takes its inputs from the host and brings its result back, as a server's does.
"""

import importlib
import importlib.util
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypedDict

import numpy
import torch

from benchmarks.measure import peak_mb
from benchmarks.processes import in_new_process, print_row

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MODELS = {  # the shape is of tokens, or of images
    "MiniLM, one query": (MINILM, (1, 16)),
    "MiniLM, batch": (MINILM, (16, 64)),
    "BERT": ("google-bert/bert-base-uncased", (1, 128)),
    "ResNet-50": ("microsoft/resnet-50", (1, 3, 224, 224)),
    "ViT": ("google/vit-base-patch16-224", (1, 3, 224, 224)),
}
ENGINES = {"ONNX Runtime": "onnxruntime", "OpenVINO": "openvino"}
WARM_UP_SECONDS = {"xla": 6}
SECONDS = 2

Request = Callable[[], Any]


class Run(TypedDict):
    ms: float
    peak_mb: float
    sample: list[float]


class Served(torch.nn.Module):
    def __init__(self, name: str) -> None:
        from transformers import AutoModel, AutoModelForImageClassification

        super().__init__()
        checkpoint, shape = MODELS[name]
        kind = AutoModel if len(shape) == 2 else AutoModelForImageClassification
        self.model = kind.from_pretrained(checkpoint, dtype=torch.float32)
        self.eval()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        result: torch.Tensor = self.model(x)[0]
        return result


def input_for(name: str) -> torch.Tensor:
    torch.manual_seed(0)
    shape = MODELS[name][1]
    return torch.randint(1000, 20000, shape) if len(shape) == 2 else torch.randn(shape)


def prepare(runner: str, name: str, exported: str) -> Request:
    x, threads = input_for(name), torch.get_num_threads()
    if runner == "onnxruntime":
        onnxruntime = importlib.import_module(runner)
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(exported, options, ["CPUExecutionProvider"])
        return lambda: session.run(None, {"x": x.numpy()})[0]
    if runner == "openvino":
        wishes = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
        compiled = importlib.import_module(runner).Core().compile_model(exported, "CPU", wishes)
        return lambda: compiled(x.numpy())[0]
    if runner == "xla":
        importlib.import_module("torch_xla")
    model = Served(name).to(runner)
    return lambda: model(x.to(runner)).cpu().numpy()


@torch.no_grad()
def measure(runner: str, name: str, exported: str) -> Run | None:
    if runner == "export":
        example = (input_for(name),)
        torch.onnx.export(
            Served(name), example, exported, input_names=["x"], dynamo=False, opset_version=20
        )
        return None
    request = prepare(runner, name, exported)

    def times_over(seconds: float) -> list[float]:
        marks = [time.perf_counter()]
        while len(marks) < 10 or marks[-1] < marks[0] + seconds:
            request()
            marks.append(time.perf_counter())
        return list(numpy.diff(marks))

    times_over(WARM_UP_SECONDS.get(runner, 1))
    ms = 1e3 * statistics.median(times_over(SECONDS))
    return Run(ms=ms, peak_mb=peak_mb(), sample=request().ravel()[:256].tolist())


def print_inference(names: list[str], rounds: int) -> None:
    engines = {
        title: module
        for title, module in ENGINES.items()
        if importlib.util.find_spec(module) and importlib.util.find_spec("onnx")
    }
    runners = {"Eager": "cpu", "Lazuli": "xla", **engines}
    heads = "Over the best peer", "Peak memory over eager's"
    print_row("Milliseconds a request", *runners, *heads, is_head=True)
    for name in names:
        best: dict[str, Run] = {}
        with tempfile.TemporaryDirectory() as folder:
            path = str(Path(folder, "model.onnx"))
            if engines:
                in_new_process(__name__, "export", name, path, uses_device=False)
            for runner in [*runners.values()] * rounds:
                run = in_new_process(__name__, runner, name, path, uses_device=runner == "xla")
                best[runner] = min(run, best.get(runner, run), key=lambda each: each["ms"])
        ours, eager = best["xla"], best["cpu"]
        tolerance = 1e-3 * max(map(abs, eager["sample"]))
        if not numpy.allclose(ours["sample"], eager["sample"], rtol=0, atol=tolerance):
            sys.exit(f"{name}: Lazuli's result differs from eager's.")
        gain = min(run["ms"] for run in best.values() if run is not ours) / ours["ms"]
        times = (f"{run['ms']:.1f}" for run in best.values())
        print_row(name, *times, f"{gain:.2f}x", f"{ours['peak_mb'] / eager['peak_mb']:.2f}x")
    print()


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:4])))
