"""What many tests share: comparing with the CPU, counting, and programs in their own process."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import torch
from torch.utils._pytree import tree_map_only

import torch_xla
import torch_xla.debug.metrics as met

ROOT = Path(__file__).parent.parent
ON_ACCELERATOR = torch_xla.runtime.device_type() != "CPU" or torch_xla._XLAC._flag_setting(
    "XLA_CPU_AS_ACCELERATOR", False
)


def compilations():
    return (met.metric_data("CompileTime") or (0,))[0]


def executions():
    return (met.metric_data("ExecuteTime") or (0,))[0]


def on_host(tree):
    return tree_map_only(torch.Tensor, lambda tensor: tensor.detach().cpu(), tree)


def late(values, device="xla"):
    """The same integers, but the host cannot know them before the device has run."""
    return torch.as_tensor(values).double()[..., None].to(device).sum(-1).long()


def same_as_cpu(program, *, host_ops=(), **tolerances):
    """`program(device)` returns the same on both devices, and only `host_ops` lack a lowering."""
    torch.manual_seed(0)
    want = on_host(program("cpu"))
    torch.manual_seed(0)
    met.clear_counters()
    got = program("xla")
    torch_xla.sync()
    torch.testing.assert_close(on_host(got), want, equal_nan=True, **tolerances)
    assert set(met.executed_fallback_ops()) <= set(host_ops)


def same_results(compute, *inputs, **options):
    """As `same_as_cpu`, for a function of CPU tensors that are moved to each device."""
    same_as_cpu(lambda device: compute(*(x.to(device) for x in inputs)), **options)


def run_script(source, folder, *, succeeds=True, through=(), arguments=(), **variables):
    """Runs `source` as folder/program.py, with default settings apart from `variables`."""
    path = Path(folder, "program.py")
    path.write_text(textwrap.dedent(source))
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("XLA_") or name == "XLA_CPU_AS_ACCELERATOR"
    }
    search = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = {**inherited, "XDG_CACHE_HOME": str(folder), "PYTHONPATH": search, **variables}
    done = subprocess.run(
        [sys.executable, *through, path, *arguments],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (done.returncode == 0) == succeeds, done.stderr[-3000:]
    return done


def script_result(source, folder, **variables):
    """The last line that `source` prints, as JSON."""
    return json.loads(run_script(source, folder, **variables).stdout.splitlines()[-1])
