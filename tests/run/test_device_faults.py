"""The executor of accelerators, on a CPU plugin that shares no memory and fails on command."""

import os
import subprocess
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import run_script
from tools.packaging import pjrt_header
from torch_xla.experimental import plugins

pytestmark = pytest.mark.cpu_plugin

PRELUDE = """
import copy, ctypes, os, pytest, torch, torch_xla
import torch_xla.debug.metrics as met
from tests.support import late
from torch_xla.experimental import plugins

class Plugin(plugins.DevicePlugin):
    def library_path(self):
        return os.environ["FAULTY_PLUGIN"]

    def requires_xla_coordinator(self):
        return True

class Faults(ctypes.Structure):
    names = "largest_block", "failing_launches", "failing_compilations"
    _fields_ = [(name, ctypes.c_int64) for name in names]

plugins.register_plugin("faulty", Plugin())
library = ctypes.CDLL(os.environ["FAULTY_PLUGIN"])
faults = Faults.in_dll(library, "faults")

class Training:
    def __init__(self, device, width=32):
        torch.manual_seed(0)
        layers = torch.nn.Linear(width, width), torch.nn.Tanh(), torch.nn.Linear(width, 1)
        self.model, self.device = torch.nn.Sequential(*layers).to(device), device
        self.optimizer = torch.optim.Adam(self.model.parameters(), 0.01)

    def step(self, rows=8):
        self.optimizer.zero_grad()
        x = torch.linspace(0, 1, rows)[:, None].to(self.device)
        self.model(x.expand(-1, self.model[0].in_features)).square().mean().backward()
        self.optimizer.step()
        torch_xla.sync()

    def weights(self):
        return [weight.detach().cpu().clone() for weight in self.model.parameters()]

def agree(*both):
    torch.testing.assert_close(*(each.weights() for each in both), rtol=1e-3, atol=1e-4)
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    built = tmp_path_factory.mktemp("plugin") / "faulty.so"
    source = Path(__file__).with_name("faulty_plugin.cpp")
    flags = ["-std=c++20", "-shared", "-fPIC", f"-I{pjrt_header.folder()}"]
    subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", built], check=True)
    return str(built)


@pytest.fixture
def run(library, tmp_path):
    variables = {
        "PJRT_DEVICE": "faulty",
        "FAULTY_PLUGIN": library,
        "REAL_PLUGIN": plugins._CpuPlugin().library_path(),
        "XLA_CPU_AS_ACCELERATOR": "1",
        "XLA_TIER": "compiled",
    }

    def run(source, folder=tmp_path, **more):
        return run_script(PRELUDE + textwrap.dedent(source), folder, **variables | more)

    return run


@pytest.mark.parametrize("fault", ["largest_block = 1 << 20", "failing_launches = 2"])
def test_a_step_that_has_no_memory_leaves_the_model_as_it_was(run, fault):
    run(f"""
        ours, reference = Training("xla"), Training("cpu")
        for _ in range(3):
            ours.step(), reference.step()
        before = ours.weights()
        faults.{fault}
        with pytest.raises(torch.OutOfMemoryError, match=" out of memory"):
            ours.step(rows=1 << 16)
        torch.testing.assert_close(ours.weights(), before, rtol=0, atol=0)
        ours.step(), reference.step()
        agree(ours, reference)
    """)


def test_a_model_that_is_made_in_that_step_is_not_lost(run):
    run("""
        layer = torch.nn.Linear(64, 64, device="xla")
        faults.largest_block = 1 << 20
        with pytest.raises(torch.OutOfMemoryError):
            layer(torch.ones(1 << 15, 64).to("xla")).cpu()
        assert 0 < layer.weight.abs().max() <= 1 / 8
    """)


def test_a_compiler_that_fails_costs_no_step(run):
    run("""
        ours, reference = Training("xla"), Training("cpu")
        faults.failing_compilations = 1
        with pytest.raises(RuntimeError, match="the compiler broke"):
            ours.step()
        reference.step()
        agree(ours, reference)
    """)


def test_steps_queue_behind_each_other_and_still_update_in_place(run):
    run("""
        ours, reference = Training("xla", 512), Training("cpu", 512)
        for step in range(12):
            if step == 4:
                met.clear_all()
            ours.step(rows=4096)
        assert met.counter_value("QueuedStep") >= 4
        assert min(count for _, count in met.metric_data("InputOutputAliasCount")[2]) == 12
        for _ in range(12):
            reference.step(rows=4096)
        torch.testing.assert_close(ours.weights(), reference.weights(), rtol=0, atol=2e-2)
    """)


def test_a_bad_index_behind_queued_steps_undoes_only_its_own(run):
    run("""
        total, table = torch.zeros(1024, 1024).to("xla"), torch.ones(4).to("xla")
        for _ in range(6):
            total += (total @ total)[0, 0] * 0 + 1
            torch_xla.sync()
        with pytest.raises(IndexError):
            total += table[late([4])]
            torch_xla.sync()
        assert total.unique().tolist() == [6]
    """)


def test_the_clients_of_two_processes_meet_in_the_store(run, tmp_path):
    source = """
        assert torch.ones(2, device="xla").sum() == 2
        heard = (ctypes.c_char * 64).in_dll(library, "heard").value
        assert heard == f"from {1 - int(os.environ['RANK'])}".encode()
    """

    def replica(rank):
        (folder := tmp_path / str(rank)).mkdir()
        meeting = {"WORLD_SIZE": "2", "XLA_RENDEZVOUS_FILE": str(tmp_path / "store")}
        run(source, folder, RANK=str(rank), PATIENCE_MS="100000", **meeting)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(replica, range(2)))


def test_a_process_that_never_comes_is_named(run, tmp_path):
    source = """
        with pytest.raises(RuntimeError, match="All processes have to start using the device"):
            torch.ones(2, device="xla")
    """
    meeting = {"RANK": "0", "WORLD_SIZE": "2", "XLA_RENDEZVOUS_FILE": str(tmp_path / "store")}
    run(source, PATIENCE_MS="50", **meeting)
