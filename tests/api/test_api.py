"""The single-device functions of `torch_xla`."""

import importlib.util
import sys
import threading

import numpy as np
import pytest
import torch
from torch import nn

import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.utils.dlpack as xla_dlpack
import torch_xla.utils.serialization as xser
import torch_xla.utils.utils as xu
from tests.support import executions, run_script, script_result
from torch_xla.debug import model_comparator
from torch_xla.distributed.data_parallel import DataParallel
from torch_xla.experimental.callback import on_ready_event
from torch_xla.test import test_utils


def tied_model():
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5))
    model[1].weight = model[0].weight
    return model.to("xla")


@pytest.mark.parametrize(("save", "load"), [(xm.save, torch.load), (xser.save, xser.load)])
def test_saved_files_load_on_the_cpu_with_their_ties(save, load, tmp_path):
    model = tied_model()
    pending = [model[1].bias.detach() + i for i in range(3)]
    save({"model": model.state_dict(), "pending": pending, "step": 3}, tmp_path / "file")
    assert executions() == 1
    loaded = load(tmp_path / "file")
    state = loaded["model"]
    assert state["0.weight"].is_cpu and state["0.weight"].is_set_to(state["1.weight"])
    assert state._metadata == model.state_dict()._metadata and loaded["step"] == 3
    torch.testing.assert_close(loaded["pending"][2], state["1.bias"] + 2)


def test_a_whole_module_is_saved_without_being_moved(tmp_path):
    model = tied_model()
    xm.save(model, tmp_path / "file")
    loaded = torch.load(tmp_path / "file", weights_only=False)
    assert model[0].weight.is_xla and loaded[0].weight is loaded[1].weight
    assert loaded[0].weight.is_cpu and isinstance(loaded[0].weight, nn.Parameter)


def test_serialization_reads_files_with_a_folder_of_tensors(tmp_path):
    (tmp_path / "file.tensors").mkdir()
    torch.save(torch.arange(3), tmp_path / "file.tensors" / "tensor_0.pt")
    torch.save({"x": xser.TensorReference(0)}, tmp_path / "file")
    assert xser.load(tmp_path / "file")["x"].tolist() == [0, 1, 2]


def test_step_closures_run_in_order_after_the_sync_and_cut_nothing():
    seen, x = [], torch.ones(2).to("xla") * 3
    for i in range(2):
        xm.add_step_closure(lambda i, t: seen.append((i, t.item())), (i, x.sum() + i))
    assert not seen
    xm.mark_step()
    xm.mark_step()
    assert seen == [(0, 6), (1, 7)] and executions() == 1


def test_an_asynchronous_closure_runs_elsewhere_and_its_error_is_raised():
    threads, done = [], threading.Event()
    xm.add_step_closure(lambda: threads.append(threading.current_thread()), run_async=True)
    xm.add_step_closure(lambda: 1 / 0, run_async=True)
    xm.add_step_closure(done.set, run_async=True)
    with pytest.raises(ZeroDivisionError):
        xm.mark_step()
        done.wait(60)
        xm.mark_step()
    assert threads[0] is not threading.current_thread()


def test_the_generators_state_is_one_int64():
    xm.set_rng_state(12345)
    assert xm.get_rng_state() == 12345
    states = []
    for _ in range(4):
        states.append(torch.tensor(xm.get_rng_state()))
        with xm.fork_rng():
            forked = torch.rand(4, device="xla")
        assert torch.equal(torch.rand(4, device="xla"), forked)
    xm.set_rng_state(states[-1].item())
    assert torch.equal(torch.rand(4, device="xla"), forked)


def test_devices_by_their_older_names():
    assert xm.get_xla_supported_devices() == ["xla:0"] and xm.xla_real_devices() == ["CPU:0"]
    assert xm.xla_device_hw(xm.xla_device()) == "CPU" and xm.xla_device_kind() == "cpu"
    (sent,) = xm.send_cpu_data_to_device(torch.ones(1), "xla")
    assert xm.is_xla_tensor(sent) and not xm.is_xla_tensor(torch.ones(1))


def test_the_device_type_is_fixed_once_it_is_used(monkeypatch):
    monkeypatch.setenv("PJRT_DEVICE", "CPU")
    torch_xla.runtime.set_device_type("cpu")
    with pytest.raises(RuntimeError, match="CPU is in use already"):
        torch_xla.runtime.set_device_type("ABACUS")
    assert torch_xla.runtime.device_type() == "CPU"


def test_the_pending_program_and_a_barrier_in_it():
    x = torch.ones(3).to("xla").requires_grad_()
    y, z = x.tanh(), x.cos()
    xm.optimization_barrier_([y])
    assert "optimization_barrier" in xm.get_stablehlo([y]) and "cosine" not in xm.get_stablehlo([y])
    assert "tanh" in xm.get_stablehlo() and b"cosine" in xm.get_stablehlo_bytecode()
    assert executions() == 0
    (y + z).sum().backward()
    one = torch.ones(3)
    torch.testing.assert_close(x.grad.cpu(), 1 - one.tanh() ** 2 - one.sin())


@pytest.mark.parametrize("tier", ["compiled", "interpreted"])
def test_memory_info_follows_the_tensors(tier, tmp_path):
    source = """
        import json, torch, torch_xla, torch_xla.core.xla_model as xm

        def megabytes():
            torch_xla.sync()
            info = xm.get_memory_info()
            assert info['peak_bytes_used'] < info['bytes_limit']
            seen.append([info['bytes_used'] / 2**20, round(info['peak_bytes_used'] / 2**20)])

        seen, x = [], torch.ones(512, 512).to('xla')
        megabytes()
        x.mul_(2)
        view = x[1:]
        megabytes()
        y = (x @ x) @ x
        megabytes()
        del x, y, view
        megabytes()
        print(json.dumps(seen))
    """
    assert script_result(source, tmp_path, XLA_TIER=tier) == [[1, 1], [1, 1], [2, 3], [0, 3]]


def test_rate_tracker(monkeypatch):
    monkeypatch.setattr(xm.time, "perf_counter", iter([0, 1, 3, 4]).__next__)
    tracker = xm.RateTracker(smooth_factor=0.25)
    tracker.add(8)
    tracker.add(8)
    assert (tracker.rate(), tracker.global_rate()) == (5, 4)


def test_dlpack_in_both_directions():
    array = np.arange(6, dtype=np.float32).reshape(2, 3)
    x = xla_dlpack.from_dlpack(array)
    y = (x * 2).t()
    exported = [np.from_dlpack(y), torch.from_dlpack(y), torch.from_dlpack(xla_dlpack.to_dlpack(y))]
    again = xla_dlpack.from_dlpack(xla_dlpack.to_dlpack(y))
    y.zero_()
    assert x.is_xla and again.is_xla
    assert [each.tolist() for each in [*exported, again]] == [(2 * array.T).tolist()] * 4
    with pytest.raises(BufferError, match="cannot share"):
        y.__dlpack__(copy=False)
    with pytest.raises(BufferError, match="require gradient"):
        x.requires_grad_().__dlpack__()


def test_being_told_that_a_tensor_is_ready():
    assert on_ready_event(torch.ones(2).to("xla") + 1).wait(60) and executions() == 1


def test_small_helpers(monkeypatch, capsys):
    monkeypatch.setenv("SOME_SETTING", "0")
    assert [xu.getenv_as("SOME_SETTING", kind) for kind in (int, str)] == [0, "0"]
    assert xu.getenv_as("SOME_SETTING", bool) is False and xu.getenv_as("NO_SETTING", int, 4) == 4
    data, found = {"a": [1, "b"], 3: (2,)}, []
    xu.for_each_instance(data, lambda x: isinstance(x, int), found.append)
    rewritten = xu.for_each_instance_rewrite(data, lambda x: isinstance(x, int), str)
    assert found == [1, 3, 2] and rewritten == {"a": ["1", "b"], "3": ("2",)}
    assert len(set(xu.get_free_tcp_ports(2))) == 2 and xu.parallel_work(2, abs, [-1, 2]) == [1, 2]
    ((x, y),) = xu.FnDataGenerator(torch.neg, 2, torch.ones, dims=[3])
    assert x.shape == (2, 3) and xu.timed(y.sum, "sum: ", found.append) == -6
    assert found[-1].startswith("sum: ")
    test_utils.print_training_update(xm.xla_device(), 7, 0.5, 1, 2)
    assert "Device=xla:0/0 Step=7 Loss=0.50000 Rate=1.00" in capsys.readouterr().out


def test_data_says_how_it_is_uploaded():
    class Halves(xu.DataWrapper):
        def get_tensors(self):
            return [torch.ones(1), torch.zeros(1)]

        def from_tensors(self, tensors):
            return torch.cat(tensors)

    joined = xm.send_cpu_data_to_device({"x": Halves()}, "xla")["x"]
    assert joined.is_xla and joined.tolist() == [1, 0]
    arena = xm.ToXlaTensorArena(lambda found: found[::-1], lambda x: isinstance(x, int))
    assert arena.transform([1, {"a": 2}, "b"]) == [2, {"a": 1}, "b"]


def test_data_parallel_on_one_device():
    def epoch(model, batches, device, context, start):
        seen = context.getattr_or("seen", lambda: [start])
        seen += [model(x).device for x in batches]
        return seen

    parallel = DataParallel(nn.Identity)
    parallel(epoch, [torch.ones(1)], start=0)
    assert parallel(epoch, [torch.ones(1)], start=1) == [[0, *torch_xla.devices() * 2]]
    with pytest.raises(NotImplementedError, match="launch"):
        DataParallel(nn.Identity, ["xla:0", "xla:1"])


def test_two_runs_are_compared():
    def run(device, last):
        folder = xu.TmpFolder()
        model_comparator.configure(folder.name)
        for values in ([1.0, torch.nan], [[2.0, 3.0, last]]):
            model_comparator.save("x", torch.tensor(values).to(device), step=1)
        model_comparator.configure(None)
        return folder

    folders = run("cpu", 4.0), run("xla", 4.0), run("xla", torch.nan)
    on_cpu, same, other = (folder.name for folder in folders)
    assert model_comparator.compare(on_cpu, same) == ""
    assert model_comparator.compare(on_cpu, other).endswith("x.1:\n[0, 2]: 4.0 against nan\n")
    del folders
    with pytest.raises(FileNotFoundError):
        model_comparator.compare(on_cpu, same)


def test_a_test_in_a_process_of_its_own():
    test_utils.mp_test(torch_xla.device)()
    with pytest.raises(AssertionError, match="status 3"):
        test_utils.mp_test(sys.exit)(3)


def test_an_unsupported_name_imports_and_raises_when_it_is_used():
    from torch_xla.experimental.custom_kernel import FlashAttention, flash_attention
    from torch_xla.experimental.eager import eager_mode

    assert eager_mode is torch_xla.experimental.eager_mode
    with pytest.raises(NotImplementedError, match=r"flash_attention is not supported.*Pallas"):
        flash_attention(1, 2, 3)
    with pytest.raises(NotImplementedError, match="Pallas"):
        FlashAttention.apply(1, 2, 3)
    assert not hasattr(FlashAttention, "apply")
    assert importlib.util.find_spec("torch_xla.no_such_module") is None


def test_the_page_of_names_is_up_to_date():
    from tools import api_page

    assert api_page.PAGE.read_text() == api_page.page(), "run `python tools/api_page.py`"


@pytest.mark.cpu_plugin
def test_the_report_for_bugs(tmp_path):
    source = "import runpy; runpy.run_module('torch_xla', run_name='__main__')"
    report = run_script(source, tmp_path).stdout
    assert torch_xla.__version__ in report and "xla:0 (CPU:0)" in report
    assert "passed" in report and "with the CPU, in 6 compiled programs" in report
    broken = run_script(source, tmp_path, succeeds=False, PJRT_DEVICE="ABACUS")
    assert "FAILED" in broken.stdout and "PJRT_DEVICE is ABACUS" in broken.stderr
