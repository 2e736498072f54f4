"""Parts of PyTorch that are written with only its own devices in mind."""

import copy
import io

import pytest
import torch
from torch import nn
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

import torch_xla
from tests.support import ON_ACCELERATOR, run_script, same_as_cpu

pytestmark = pytest.mark.filterwarnings("ignore")


class Scripted(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(3, 3), nn.Linear(3, 3)
        self.second.weight = self.first.weight
        self.offsets = [torch.randn(3)]

    def forward(self, x):
        return self.second(self.first(x).tanh()) + self.offsets[0]


@pytest.mark.parametrize("how", ["script", "trace"])
def test_torchscript_loads_onto_the_device_and_trains_there(how):
    def program(device):
        x, file = torch.randn(2, 3), io.BytesIO()
        model = torch.jit.script(Scripted()) if how == "script" else torch.jit.trace(Scripted(), x)
        torch.jit.save(model, file)
        loaded = torch.jit.load(io.BytesIO(file.getvalue()), map_location=device)
        assert {each.device.type for each in loaded.parameters()} == {device}
        for _ in range(4):  # the executor changes its plan after a few runs
            loaded(x.to(device)).sum().backward()
        return [each.grad for each in loaded.parameters()]

    same_as_cpu(program)


def test_a_script_that_was_saved_from_the_device_loads_there():
    model, file = torch.jit.script(nn.Linear(3, 2).to("xla")), io.BytesIO()
    torch.jit.save(model, file)
    loaded = torch.jit.load(io.BytesIO(file.getvalue()))
    assert loaded.weight.is_xla and torch.equal(loaded.weight, model.weight)


def slope(x: torch.Tensor):
    return torch.autograd.grad([x.sin().sum()], [x])[0]


def test_the_engine_runs_from_torchscript_and_by_its_own_entry():
    def program(device):
        x = torch.randn(4).to(device).requires_grad_()
        y = x.cos()
        engine = torch.autograd.Variable._execution_engine
        engine.run_backward((y,), (torch.ones_like(y),), False, False, (), True, True)
        return x.grad, torch.jit.script(slope)(x)

    same_as_cpu(program)


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
@pytest.mark.parametrize("layer", ["Linear", "LSTM"])
def test_compiled_autograd(layer, backend):
    def program(device):
        model = getattr(nn, layer)(4, 3).to(device)
        for _ in range(2):
            y = model(torch.randn(2, 5, 4).to(device))
            loss = (y[0] if layer == "LSTM" else y).square().sum()
            if device == "cpu":
                loss.backward()
                continue
            with torch._dynamo.compiled_autograd._enable(torch.compile(backend=backend)):
                loss.backward()
        return [each.grad for each in model.parameters()]

    torch._dynamo.reset()
    same_as_cpu(program, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("compiles", [False, True])
def test_flex_attention_with_a_block_mask_and_gradients(compiles):
    heads = [torch.randn(1, 2, 8, 16, requires_grad=True) for _ in "qkv"]
    places = torch.arange(8)
    bias = (-0.1 * (places[:, None] - places)).masked_fill(places[:, None] < places, -torch.inf)
    want = nn.functional.scaled_dot_product_attention(*heads, attn_mask=bias)
    mask = create_block_mask(lambda b, h, i, j: i >= j, 1, 2, 8, 8, device="xla")
    attend = torch.compile(flex_attention) if compiles else flex_attention
    got = attend(*(x.to("xla") for x in heads), lambda s, b, h, i, j: s - 0.1 * (i - j), mask).cpu()
    torch.testing.assert_close(got, want)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), heads) for y in (got, want)))


def test_a_compiled_function_may_name_the_device_without_its_index():
    add_ones = torch.compile(lambda x: x + torch.ones(2, device="xla"), fullgraph=True)
    assert add_ones(torch.ones(2).to("xla")).tolist() == [2, 2]


@pytest.mark.parametrize("generic", [False, True])
def test_streams_order_work_and_events_time_it(generic):
    side = torch.Stream("xla") if generic else torch.xla.Stream()
    start, end = (
        torch.Event("xla", enable_timing=True) if generic else torch.xla.Event(enable_timing=True)
        for _ in range(2)
    )
    start.record()
    with torch.xla.stream(side):
        x = torch.ones(64, 64).to("xla") * 2
        x.record_stream(side)
        end.record(side)
    assert "aten::mul" not in pending(x)
    torch.xla.current_stream().wait_stream(side)
    side.wait_event(end)
    end.synchronize()
    assert end.query() and start.elapsed_time(end) > 0 and x.sum() == 8192


def pending(tensor):
    return torch_xla._XLAC._get_xla_tensors_text([tensor])


@pytest.mark.skipif(ON_ACCELERATOR, reason="PyTorch may have an accelerator of its own")
def test_the_accelerator_is_xla_for_the_user_but_not_for_libraries():
    assert torch.accelerator.is_available() and torch.accelerator.device_count() == 1
    x = torch.ones(2, device=torch.accelerator.current_accelerator()) + 1
    torch.accelerator.synchronize()
    assert x.is_xla and "aten::add" not in pending(x)
    assert torch.accelerator.current_stream().device == x.device
    assert not eval(compile("torch.accelerator.is_available()", "/site-packages/a.py", "eval"))


def test_another_process_gets_a_copy_with_its_views(tmp_path):
    source = """
        import torch, torch.multiprocessing as mp, torch_xla

        def receive(_, whole, part, weight):
            part += 1
            assert whole.is_xla and whole.tolist() == [0, 2, 5, 7] and weight.requires_grad

        if __name__ == "__main__":
            x = torch.arange(4, device="xla") * 2
            mp.spawn(receive, (x, x[2:], torch.nn.Linear(2, 2).to("xla").weight))
            assert x.tolist() == [0, 2, 4, 6]
    """
    run_script(source, tmp_path)


@pytest.mark.cpu_plugin
def test_ddp_with_sync_batch_norm_is_one_graph_and_sees_the_whole_batch(tmp_path):
    source = """
        import copy, torch, torch.distributed as dist, torch_xla
        import torch_xla.distributed.xla_backend
        from torch import nn

        def stepper(model, share):
            optimizer = torch.optim.SGD(model.parameters(), 0.1)
            def step(x):
                optimizer.zero_grad()
                (share * (model(x).sin() - 1).square().sum()).backward()
                optimizer.step()
            return step

        def main(rank):
            dist.init_process_group("xla", init_method="xla://")
            torch.manual_seed(0)
            whole = nn.Sequential(nn.Conv1d(2, 3, 1), nn.BatchNorm1d(3), nn.Conv1d(3, 1, 1))
            model = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(whole)).to("xla")
            step = stepper(nn.parallel.DistributedDataParallel(model), 0.2)
            step = torch_xla.compile(step, full_graph=True)
            for x in torch.randn(4, 8, 2, 3):
                stepper(whole, 0.1)(x)
                step(x.split([3, 5])[rank].to("xla"))
            ours = {name: value.cpu() for name, value in model.state_dict().items()}
            torch.testing.assert_close(ours, whole.state_dict(), rtol=1e-3, atol=1e-4)

        if __name__ == "__main__":
            torch_xla.launch(main)
    """
    run_script(source, tmp_path, CPU_NUM_DEVICES="2", GLOO_SOCKET_IFNAME="lo")


def test_python_functions_are_mapped_over_elements():
    def program(device):
        x, y = torch.arange(6.0).view(2, 3).to(device), torch.ones(3).to(device)
        x.T.apply_(lambda a: a * a)
        x[1].map_(y, lambda a, b: a - b).map2_(y, y * 2, lambda a, b, c: a + b * c)
        return x, x._lazy_clone()

    same_as_cpu(program)


def test_a_deep_copy_keeps_a_tensor_with_its_storage():
    x = torch.zeros(4, dtype=torch.uint8, device="xla")
    for order in (1, -1):
        tensor, storage = copy.deepcopy([x, x.untyped_storage()][::order])[::order]
        tensor.add_(3)
        assert (storage.tolist(), x.tolist()) == ([3] * 4, [0] * 4)


def test_an_op_runs_under_the_determinism_that_it_was_called_under():
    x, source = torch.zeros(3, device="xla"), torch.ones(2, device="xla")
    index = torch.tensor([1, 1]).to("xla")
    for mode in (True, False):
        x.put_(index, source, accumulate=True)
        torch.use_deterministic_algorithms(mode)
        assert "put" not in torch_xla._XLAC._get_xla_tensors_text([x])
    assert x.tolist() == [0, 4, 0]
