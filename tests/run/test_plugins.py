"""Choosing a plugin. No test here loads an accelerator's library."""

import os
from types import SimpleNamespace

import pytest
import torch

from tests.support import script_result
from torch_xla._core import cuda
from torch_xla.experimental import plugins


@pytest.mark.cpu_plugin
def test_an_entry_point_provides_a_device(tmp_path):
    metadata = tmp_path / "toy-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: toy\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        "[torch_xla.plugins]\ntoy = toy:Plugin\nbroken = missing:Plugin\n"
    )
    (tmp_path / "toy.py").write_text(
        "from torch_xla.experimental import plugins\n"
        "class Plugin(plugins.DevicePlugin):\n"
        "    def library_path(self): return plugins._plugins['CPU'].library_path()\n"
        "    def client_create_options(self): return {'cpu_device_count': 2}\n"
    )
    source = """
        import json, torch, torch_xla
        moved = (torch.ones(2, device="xla:0") + 1).to("xla:1") * 2
        print(json.dumps([torch_xla.real_devices(), str(moved.device), moved.tolist()]))
    """
    assert script_result(source, tmp_path, PJRT_DEVICE="toy") == [
        ["TOY:0", "TOY:1"],
        "xla:1",
        [4, 4],
    ]


@pytest.mark.parametrize(
    ("device", "advice"),
    [
        ("CUDA", "pip install 'jax-cuda13-plugin"),
        ("TPU", "pip install 'libtpu'"),
        ("X", "entry point"),
    ],
)
def test_a_missing_plugin_names_what_to_install(monkeypatch, device, advice):
    monkeypatch.setenv("PJRT_DEVICE", device)
    monkeypatch.setattr("importlib.metadata.distributions", lambda **_: [])
    with pytest.raises(RuntimeError, match=advice):
        plugins._choose()


def test_libtpu_is_not_chosen_without_a_tpu(monkeypatch):
    monkeypatch.setenv("PJRT_DEVICE", "TPU")
    monkeypatch.setenv("TPU_LIBRARY_PATH", "libtpu.so")
    monkeypatch.setattr(plugins._TpuPlugin, "_chips", lambda self: 0)
    with pytest.raises(RuntimeError, match="no TPU"):
        plugins._choose()


def pretend_cuda(monkeypatch, missing="nothing", driver=13000, status=0):
    def load(path):
        if missing in path:
            raise OSError(f"{path}: cannot open shared object file")
        return SimpleNamespace(
            cuDriverGetVersion=lambda version: setattr(version._obj, "value", driver),
            cudnnGetVersion=lambda: 91200,
            cuInit=lambda _: status,
            cuGetErrorString=lambda _, text: setattr(text._obj, "value", b"no device is detected"),
        )

    monkeypatch.setattr(cuda.ctypes, "CDLL", load)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"missing": "libcuda.so"}, "no NVIDIA driver"),
        ({"driver": 12080}, "needs CUDA 13, but the driver has CUDA 12"),
        ({"status": 100}, "does not start: no device is detected"),
        ({"missing": "libcudnn"}, "library is missing.*pip install.*libcudnn.so.9"),
    ],
)
def test_cuda_says_why_it_cannot_start(monkeypatch, fault, reason):
    monkeypatch.setenv("PJRT_DEVICE", "CUDA")
    monkeypatch.setenv("CUDA_LIBRARY_PATH", "xla_cuda13/xla_cuda_plugin.so")
    pretend_cuda(monkeypatch, **fault)
    with pytest.raises(RuntimeError, match=reason):
        plugins._choose()


def test_cuda_compiles_with_the_tools_of_its_wheels(monkeypatch, tmp_path):
    (tmp_path / "nvidia/cu13/bin").mkdir(parents=True)
    (tmp_path / "nvidia/cu13/bin/ptxas").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PJRT_DEVICE", "CUDA")
    monkeypatch.setenv("CUDA_LIBRARY_PATH", "xla_cuda13/xla_cuda_plugin.so")
    pretend_cuda(monkeypatch)
    assert plugins._choose()[2]["xla_gpu_cuda_data_dir"] == str(tmp_path / "nvidia/cu13")


def test_a_worker_keeps_one_of_the_visible_gpus(monkeypatch):
    variables = {"RANK": "5", "WORLD_SIZE": "6", "LOCAL_RANK": "2", "CUDA_VISIBLE_DEVICES": "4,6,7"}
    for name, value in {"PJRT_DEVICE": "CUDA", "CUDA_LIBRARY_PATH": "cuda.so", **variables}.items():
        monkeypatch.setenv(name, value)
    pretend_cuda(monkeypatch)
    monkeypatch.setattr(plugins._replicas, "store", torch.distributed.HashStore)
    assert plugins._chosen().physical_chip_count() == 3
    choice = plugins._choose()
    assert choice.library_path == "cuda.so"
    assert (choice.options["node_id"], choice.options["num_nodes"]) == (5, 6)
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "7"


@pytest.mark.cpu_plugin
def test_the_plugin_is_loaded_for_the_first_compilation_and_recycles_its_memory(tmp_path):
    source = """
        import json, pathlib, torch, torch_xla
        import torch_xla.debug.metrics as met
        is_loaded = lambda: "xla_cpu_pjrt.so" in pathlib.Path("/proc/self/maps").read_text()
        x = torch.ones(8, 8, 64, 64).to("xla")
        x.sum().item()
        before = is_loaded()
        while not met.counter_value("ExecuteComputation"):
            x.softmax(-1).sum().item()
        print(json.dumps([before, is_loaded(), met.counter_value("MemoryNotRecycled")]))
    """
    assert script_result(source, tmp_path) == [False, True, None]
