"""torch.compile on xla tensors, and the replaying of captured graphs beneath it."""

import pytest
import torch
import torch.nn.functional as F
from torch import fx, nn
from torch.utils.checkpoint import checkpoint

import torch_xla
import torch_xla.debug.metrics as met
from tests.support import on_host, run_script, same_as_cpu
from torch_xla.core.dynamo_bridge import extract_compiled_graph
from torch_xla.experimental.assume_pure import PureModule


@pytest.fixture(autouse=True)
def _no_graphs():
    torch.compiler.reset()


def count(name):
    return met.counter_value(name) or 0


def traced_ops():
    return {name for name in met.counter_names() if name.startswith("xla::")}


def replayed(function, *args):
    """As the backend calls the bridge, but without the seconds that Dynamo takes."""
    return extract_compiled_graph(fx.symbolic_trace(function), args)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.norm, self.head = nn.Embedding(9, 8), nn.BatchNorm1d(3), nn.Linear(8, 9)

    def forward(self, ids):
        x = self.norm(self.table(ids)).unsqueeze(1)
        return self.head(F.dropout(F.scaled_dot_product_attention(x, x, x, is_causal=True), 0.25))


@pytest.mark.parametrize("backend", ["openxla", "inductor"])
def test_training_gives_what_plain_tracing_gives_and_traces_once(backend):
    def train(wrap):
        torch.manual_seed(0)
        model = Model().to("xla")
        run, optimizer, outputs = wrap(model), torch.optim.SGD(model.parameters(), 0.1), []
        for ids in torch.randint(9, (6, 3)).to("xla").split(2):
            met.clear_counters()
            optimizer.zero_grad()
            outputs.append(run(ids))
            outputs[-1].square().mean().backward()
            optimizer.step()
            torch_xla.sync()
        return on_host((outputs, model.state_dict()))

    want = train(lambda model: model)
    assert "xla::embedding" in traced_ops()
    got = train(lambda model: torch.compile(model, backend=backend, fullgraph=True))
    assert not traced_ops() & {"xla::mm", "xla::embedding", "xla::embedding_dense_backward"}
    torch.testing.assert_close(got, want, atol=1e-4, rtol=1e-4)


def test_an_extracted_graph_follows_a_buffer_that_is_replaced():
    class Model(torch.nn.Module):
        def forward(self, x):
            return (x * self.scale,)

    model, x = Model(), torch.ones(2).to("xla")
    model.register_buffer("scale", x * 2)
    module = torch.fx.symbolic_trace(model)
    graph = extract_compiled_graph(module, [x])
    assert graph(x)[0].tolist() == [2, 2]
    module.scale = x * 3
    assert graph(x)[0].tolist() == [3, 3]


def test_a_pure_module_is_traced_once():
    model = nn.Linear(2, 2).to("xla")
    pure = PureModule(model)
    for x in torch.randn(2, 3, 2).to("xla"):
        met.clear_counters()
        (gradient,) = torch.autograd.grad(pure(x).sum(), model.weight)
    assert "xla::addmm" not in traced_ops()
    torch.testing.assert_close(gradient.cpu(), x.cpu().sum(0).expand(2, 2))


def test_shapes_that_vary_and_graph_breaks():
    def function(x):
        y = x.cos() * x.shape[0]
        return y + 1 if y.sum() > 0 else y - 1

    def program(device):
        run = torch.compile(function, backend="openxla_eval") if device == "xla" else function
        return [run(torch.randn(rows, 2).to(device)) for rows in (2, 3, 4, 3)]

    same_as_cpu(program, host_ops=["aten::_local_scalar_dense"])


def test_a_branch_and_a_loop_inside_a_compiled_function():
    def function(x):
        count = x.new_zeros((), dtype=torch.int64)
        _, x = torch.while_loop(lambda i, x: i < 2, lambda i, x: (i + 1, x * 3), (count, x))
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))

    run = torch.compile(function, backend="openxla", fullgraph=True)
    got = [run(torch.full((2,), value, device="xla")) for value in (1.0, -1.0)]
    assert count("DynamoExtractCompiledGraph") == 1 and count("DynamoTracedAgain") == 0
    nine = torch.full((2,), 9.0)
    torch.testing.assert_close(on_host(got), [nine.sin(), nine.cos()])


def test_views_fit_although_our_strides_are_not_those_of_the_shape_rules():
    def program(device):
        model = nn.Sequential(nn.Conv2d(2, 3, 2), nn.Flatten()).to(device)
        run = torch.compile(model, backend="openxla") if device == "xla" else model
        with torch.no_grad():
            return run(torch.randn(2, 2, 3, 3).to(device, memory_format=torch.channels_last))

    same_as_cpu(program)


def test_a_checkpoint_draws_the_same_mask_again():
    def function(x):
        return checkpoint(lambda x: F.dropout(x).square(), x, use_reentrant=False)

    x = torch.ones(64, device="xla", requires_grad=True)
    y = torch.compile(function, backend="openxla", fullgraph=True)(x)
    y.sum().backward()
    assert torch.equal(x.grad.cpu(), 2 * y.cpu()) and y.cpu().unique().tolist() == [0, 4]


def test_the_eval_backend_keeps_gradients():
    x = torch.ones(2, device="xla", requires_grad=True)
    torch.compile(lambda x: (x * 3).sum(), backend="openxla_eval")(x).backward()
    assert x.grad.tolist() == [3, 3]


def test_writes_views_and_aliases_at_any_offset():
    def function(a, b):
        a[1:].mul_(2)
        made = a + b + a.new_tensor([1.0, 2.0, 3.0]).add_(b)
        return a, a[:2], made, made[1:], b.sum()

    def program(device):
        data, results = torch.arange(18.0).to(device), []
        run = replayed(function, data[:3], data[3:6]) if device == "xla" else function
        for a, b in [(0, 3), (6, 9), (12, 12), (15, 15)]:
            given = data[a : a + 3]
            same, view, made, part, total = run(given, data[b : b + 3])
            assert same is given
            view.neg_()
            part.zero_()
            results += [made, total]
        return data, results

    same_as_cpu(program)
    assert count("DynamoExtractCompiledGraph") == 2 and count("DynamoTracedAgain") == 0


def test_as_strided_counts_from_the_start_of_the_storage():
    data = torch.arange(8.0).to("xla")
    run = replayed(lambda x: (x.as_strided((2,), (1,), 1) + x,), data[2:4])
    assert [run(data[i : i + 2])[0].tolist() for i in (2, 4)] == [[3, 5], [5, 7]]


def test_autograd_notices_a_replayed_write():
    x = torch.ones(2, device="xla")
    loss = (x * torch.ones(2, device="xla", requires_grad=True)).sum()
    replayed(lambda x: (x.add_(1),), x)(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_checks_on_values_hold_in_every_replay():
    table, good, bad = (torch.tensor(v).to("xla") for v in ([5, 6], [1], [2]))
    run = replayed(lambda table, index: (table[index],), table, good)
    assert run(table, good)[0].item() == 6
    with pytest.raises(IndexError, match="index 2"):
        run(table, bad)[0].item()


@pytest.mark.parametrize(
    ("function", "ys"),
    [
        (lambda x, y: (x.add_(1) * x.sum().item(),), [0, 0]),
        (lambda x, y: (x.add_(1).unique(),), [0, 0]),
        (lambda x, y: (x.add_(1) * y,), [torch.tensor(2.0), torch.tensor(5.0)]),
        (lambda x, y: (x.add_(1) + torch.rand_like(x, device="cpu").to(x.device),), [0, 0]),
    ],
)
def test_what_cannot_be_replayed_is_traced_each_time(function, ys):
    def program(device):
        x = torch.arange(3.0).to(device)
        run = replayed(function, x, ys[0]) if device == "xla" else function
        return [run(x, y) for y in ys], x

    same_as_cpu(program, host_ops=["aten::_unique2", "aten::_local_scalar_dense"])
    assert count("DynamoTracedAgain") == 2


def test_importing_loads_no_dynamo_and_the_cpu_keeps_inductor(tmp_path):
    source = """
        import sys, torch, torch_xla
        assert "torch._dynamo" not in sys.modules
        import torch._inductor.compile_fx as inductor
        graphs = []
        inductor.compile_fx = lambda graph, *_, **__: graphs.append(graph) or graph
        assert torch.compile(lambda x: x + 1)(torch.ones(1)).item() == 2
        assert len(graphs) == 1 and not torch_xla._XLAC._started()
    """
    run_script(source, tmp_path)


def test_a_replay_records_one_node():
    def chain(x):
        return ((x.sin() + 1).exp() * x,)

    x = torch.rand(3)
    moved = x.to("xla")
    run = replayed(chain, moved)
    met.clear_all()
    torch.testing.assert_close(on_host(run(moved))[0], chain(x)[0])
    assert count("ReplayedNode") == 1
