"""`python -m torch_xla` prints what a bug report needs, and checks that the device works.

`python -m torch_xla run SCRIPT` runs a script on the device, as it is.
"""

import argparse
import contextlib
import importlib.metadata
import os
import platform
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

import torch

import torch_xla
from torch_xla import _XLAC
from torch_xla.debug import metrics
from torch_xla.experimental import plugins

_PACKAGES = ("xla-cpu-pjrt", "numpy", "transformers", "accelerate", "peft", "lightning")
_PREFIXES = ("XLA_", "PJRT_", "PT_XLA_", "CPU_NUM_DEVICES", "USE_TORCH_XLA", "TF_CPP_")


def _facts() -> Iterator[tuple[str, object]]:
    """Those that need the plugin come last, since it may be what is broken."""
    yield "torch_xla", torch_xla.__version__
    yield "torch", torch.__version__
    for package in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            yield package, importlib.metadata.version(package)
    yield "python", platform.python_version()
    yield "system", f"{platform.platform()}, {len(os.sched_getaffinity(0))} cores"
    for name in sorted(os.environ):
        if name.startswith(_PREFIXES):
            yield "variable", f"{name}={os.environ[name]}"
    os.environ.setdefault("XLA_TIER", "compiled")  # or the self-test would not meet the compiler
    yield "cache", _describe_cache()
    yield "plugin", plugins._choose()[0]
    yield "platform", " ".join(dict.fromkeys(_XLAC._platform()))
    pairs = zip(torch_xla.devices(), torch_xla.real_devices(), strict=True)
    yield "devices", ", ".join(f"{device} ({real})" for device, real in pairs)


def _describe_cache() -> str:
    folder = _XLAC._cache_folder()
    if folder is None:
        return "none"
    sizes = [file.stat().st_size for file in Path(folder).rglob("*") if file.is_file()]
    return f"{folder} ({len(sizes)} files, {sum(sizes) / 2**20:.1f} MB)"


def _train(device: str) -> list[torch.Tensor]:
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.GELU(), torch.nn.Linear(16, 4))
    x, labels = torch.randn(5, 8).to(device), torch.randint(4, (5,)).to(device)
    model.to(device)
    for _ in range(6):
        model.zero_grad()
        torch.nn.functional.cross_entropy(model(x), labels).backward()
        with torch.no_grad():
            for parameter in model.parameters():
                parameter.mul_(0.99).sub_(0.1 * parameter.grad.clamp(-1, 1))  # type: ignore[union-attr]
        torch_xla.sync(wait=True)
    return [parameter.detach().cpu() for parameter in model.parameters()]


def _self_test() -> str:
    narrows = any(
        os.environ.get(f"XLA_{name}") for name in ("USE_BF16", "USE_F16", "DOWNCAST_BF16")
    )
    tolerance = 3e-2 if narrows else 1e-4
    torch.testing.assert_close(_train("xla"), _train("cpu"), rtol=tolerance, atol=tolerance)
    runs = (metrics.metric_data("ExecuteTime") or (0,))[0]
    return f"passed: 6 training steps agree with the CPU, in {runs} compiled programs"


def main() -> int:
    if sys.argv[1:2] == ["run"]:
        from torch_xla._unedited import command

        return command.main(sys.argv[2:])
    argparse.ArgumentParser("python -m torch_xla", description=__doc__).parse_args()
    try:
        for name, value in _facts():
            print(f"{name:14}{value}", flush=True)
        print(f"{'self-test':14}{_self_test()}")
    except Exception:
        print(f"{'self-test':14}FAILED", flush=True)
        traceback.print_exc()
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
