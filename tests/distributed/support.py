"""Checks that need processes of their own. One start, which is slow, serves a whole file."""

import json
import os
import re
import subprocess
import sys
import traceback
from pathlib import Path

import torch
from torch import nn

import torch_xla

ROOT = Path(__file__).parent.parent.parent


def check_names(module):
    return re.findall(
        r"^def (check_\w+)", (Path(__file__).parent / f"{module}.py").read_text(), re.M
    )


def start(arguments, folder, **variables):
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "GLOO_SOCKET_IFNAME": "lo", **variables}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True)


def finish(process):
    try:
        errors = process.communicate(timeout=900)[1]
    finally:
        process.kill()
    assert process.returncode == 0, errors[-4000:]


def outcomes(module, folder, launchers=((),), **variables):
    """Runs the module under each launcher at once. For each check, the tracebacks of all ranks."""
    commands = [[*launcher, "-m", f"tests.distributed.{module}"] for launcher in launchers]
    for process in [start(command, folder, **variables) for command in commands]:
        finish(process)
    ranks = [json.loads(path.read_text()) for path in Path(folder).glob("outcomes.*")]
    return {name: "".join(rank[name] for rank in ranks) for name in ranks[0]}


def run_checks(namespace, rank=0):
    """The other end of `outcomes`. Arguments narrow it down to the checks that contain them."""
    results = {}
    for name, check in list(namespace.items()):  # Dynamo adds to it
        if name.startswith("check_") and any(word in name for word in sys.argv[1:] or [""]):
            try:
                torch_xla.sync(wait=True)
                torch.manual_seed(0)
                check()
                results[name] = ""
            except Exception:
                results[name] = traceback.format_exc()
                print(f"{name} on rank {rank}: {results[name]}", file=sys.stderr, flush=True)
    Path(f"outcomes.{rank}").write_text(json.dumps(results))


def draw(seed, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def network(seed=0, hidden=16):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(8, hidden), nn.Tanh(), nn.Linear(hidden, 4))


BATCHES = [(draw(10 + i, 12, 8), draw(20 + i, 12, 4)) for i in range(3)]


def sgd(parameters):
    """Adam would hide a sum taken for a mean."""
    return torch.optim.SGD(parameters, lr=0.1, momentum=0.9)


def train(model, batches=BATCHES, optimizer=None, step=lambda optimizer: optimizer.step()):
    optimizer = optimizer or sgd(model.parameters())
    for x, y in batches:
        optimizer.zero_grad()
        nn.functional.mse_loss(model(x), y).backward()
        step(optimizer)
        if x.is_xla:
            torch_xla.sync()
    return model


def clipped_step(model, most):
    def step(optimizer):
        nn.utils.clip_grad_norm_(model.parameters(), most)
        optimizer.step()

    return step


def share_of_batches(rank, count):
    return [tuple(part.chunk(count)[rank].to("xla") for part in batch) for batch in BATCHES]


def same(got, want):
    """Tensors or lists of them. One sync computes them all."""
    got, want = ([x] if isinstance(x, torch.Tensor) else list(x) for x in (got, want))
    assert all(tensor.is_xla for tensor in got)
    got, want = [x.detach().cpu() for x in got], [x.detach() for x in want]
    torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-5, equal_nan=True)


def same_weights(got, want):
    same(got.parameters(), want.parameters())
