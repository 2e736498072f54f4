"""Checks of SPMD on four devices."""

import copy
import functools
import itertools
import math
import warnings

import pytest
import torch
from torch import nn
from torch.distributed import checkpoint as dcp

import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.distributed.parallel_loader as pl
import torch_xla.distributed.spmd as xs
import torch_xla.runtime as xr
from tests.distributed.support import (
    BATCHES,
    draw,
    network,
    run_checks,
    same,
    same_weights,
    sgd,
    train,
)
from tests.support import compilations
from torch_xla.distributed.fsdp import checkpoint_module, wrap
from torch_xla.distributed.fsdp import utils as fsdp_utils
from torch_xla.distributed.spmd.debugging import visualize_sharding, visualize_tensor_sharding
from torch_xla.experimental import distributed_checkpoint as xc
from torch_xla.experimental.spmd_fully_sharded_data_parallel import SpmdFullyShardedDataParallel


def square():
    return xs.Mesh(range(4), (2, 2), ("data", "model"))


def shapes(tensor):
    return [tuple(shard.data.shape) for shard in xs.XLAShardedTensor(tensor).local_shards]


def marked(tensor, spec, mesh=None):
    return xs.mark_sharding(tensor.to("xla"), mesh or square(), spec).global_tensor


def loader(mesh, axis):
    return pl.MpDeviceLoader(BATCHES, "xla", input_sharding=xs.ShardingSpec(mesh, (axis, None)))


def check_tensors_from_before_use_spmd_go_on():
    x = draw(0, 4, 4)
    early = x.to("xla") * 2
    pending = early.cpu().to("xla") + early
    assert torch_xla.device_count() == 4
    xr.use_spmd()
    assert (torch_xla.device_count(), xr.global_runtime_device_count()) == (1, 4)
    xs.mark_sharding(early, square(), ("data", None))
    same(early + pending, 6 * x)


def check_each_device_holds_its_shard():
    """For uploads and computed values; even and uneven; in any order of devices and of memory."""
    meshes = [square(), xs.Mesh([2, 0, 3, 1], (2, 2))]
    specs = [(0, 1), (1, None), (None, (1, 0)), ((0, 1), None), (None, None)]
    cases = []
    for mesh, spec, x in itertools.product(meshes, specs, [draw(0, 4, 8), draw(1, 3, 5).t()]):
        cases.append((marked(x, spec, mesh), x, mesh, spec))
        cases.append((marked(x.to("xla") + 1, spec, mesh), x + 1, mesh, spec))
    for tensor, want, mesh, spec in cases:
        same(tensor, want)
        for device, shard in enumerate(xs.XLAShardedTensor(tensor).local_shards):
            place, part = divmod(mesh.device_ids.tolist().index(device), 2), want
            for dim, entry in enumerate(spec):
                axes = () if entry is None else entry if isinstance(entry, tuple) else (entry,)
                index = functools.reduce(lambda i, axis: 2 * i + place[axis], axes, 0)
                length = math.ceil(want.size(dim) / 2 ** len(axes))
                assert shard.data.size(dim) == length
                part = part.transpose(0, dim)[index * length :][:length].transpose(0, dim)
            torch.testing.assert_close(shard.unpadded_data, part)


def check_results_get_their_sharding_from_the_compiler():
    x = draw(0, 8, 4, 2)
    for mesh in (square(), xs.Mesh([3, 1, 0, 2], (2, 2))):
        sources = [
            marked(x, spec, mesh) for spec in [(1, 0, None), ((1, 0), None, None), (None, 1, None)]
        ]
        results = [source.exp() for source in sources]
        same(results, [x.exp()] * 3)
        spec = torch_xla._XLAC._get_xla_sharding_spec
        assert list(map(spec, results)) == list(map(spec, sources))
        same([a + b for a, b in itertools.pairwise(results)], [2 * x.exp()] * 2)
    assert spec(marked(x, (None, 1, None))) == "{devices=[1,2,1,2]0,2,1,3 last_tile_dim_replicate}"


def check_a_sharding_outlasts_writes():
    x = marked(draw(0, 6, 4), (("data", "model"), None))
    x.copy_(torch.ones(6, 4))
    x[1:3].mul_(3)
    torch_xla.sync()
    assert shapes(x) == shapes(torch.zeros_like(x)) == [(2, 4)] * 4
    same(x.sum(0), torch.full((4,), 10.0))
    assert shapes(xs.clear_sharding(x)) == [(6, 4)] * 4


def check_marking_keeps_views_aliased():
    def program(x, mark):
        part, wide = x[:, 2:6], x[0].expand(4, 8)
        mark(part, ("data", "model")), mark(wide, ("data", "model")), mark(x.view(-1), ("data",))
        x.add_(1), part.mul_(2)
        return x, part, wide

    got = program(draw(0, 4, 8).to("xla"), lambda t, spec: xs.mark_sharding(t, square(), spec))
    same(got, program(draw(0, 4, 8), lambda t, spec: None))


def check_random_numbers_and_host_ops_are_as_on_one_device():
    x = marked(draw(0, 8, 4), ("data", "model"))
    torch_xla.manual_seed(1)
    split = torch.rand_like(x)
    torch_xla.manual_seed(1)
    same(split, torch.rand(8, 4, device="xla").cpu())
    same([x[x > 0], torch.linalg.svdvals(x)], [x.cpu()[x.cpu() > 0], torch.linalg.svdvals(x.cpu())])


def check_a_bad_index_spares_the_shards():
    x = marked(draw(0, 8, 4), ("data", "model"))
    with pytest.raises(IndexError):
        x.add_(x.index_select(0, torch.tensor([[8.0]]).to("xla").sum(1).long())).cpu()
    same(x, draw(0, 8, 4))


def check_training_with_uneven_shards_stops_compiling():
    model, counts = network(hidden=7).to("xla"), []
    xs.mark_sharding(model[0].weight, square(), ("model", None))
    xs.mark_sharding(model[2].weight, square(), ("data", "model"))

    def step(optimizer):
        optimizer.step()
        torch_xla.sync()
        counts.append(compilations())

    same_weights(train(model, loader(square(), "data"), step=step), train(network(hidden=7)))
    assert counts[1] == counts[2]
    assert shapes(model[2].weight) == [(2, 4)] * 4


def check_fsdp_leaves_each_device_a_quarter():
    def wrapper(module, **options):
        return SpmdFullyShardedDataParallel(checkpoint_module(module), **options)

    mesh, want = xs.Mesh(range(4), (4, 1), ("fsdp", "model")), network(hidden=64)
    policy = functools.partial(wrap.transformer_auto_wrap_policy, transformer_layer_cls={nn.Linear})
    model = SpmdFullyShardedDataParallel(
        network(hidden=64), mesh=mesh, auto_wrap_policy=policy, auto_wrapper_callable=wrapper
    )
    optimizer = torch.optim.Adam(model.parameters())
    train(model, loader(mesh, "fsdp"), optimizer)
    same_weights(model, train(want, optimizer=torch.optim.Adam(want.parameters())))
    for parameter, state in optimizer.state.items():
        for tensor in (parameter, parameter.grad, state["exp_avg"], state["exp_avg_sq"]):
            assert list(map(math.prod, shapes(tensor))) == [parameter.numel() // 4] * 4


def check_manual_sharding():
    x, weight = draw(0, 4, 6).requires_grad_(), draw(1, 3, 3)
    blocks = [[block.cumsum(0) @ weight for block in rows.chunk(2, 1)] for rows in x.chunk(2)]
    want = torch.cat([torch.cat(row, 1) for row in blocks])
    want.square().sum().backward()
    source, spec = x.detach().to("xla").requires_grad_(), ("data", "model")
    own = xs.enable_manual_sharding(source, spec, mesh=square()).cumsum(0)
    with pytest.raises(RuntimeError, match="disable_manual_sharding"):
        own.cpu()
    got = xs.disable_manual_sharding(own @ weight.to("xla"), spec, (4, 6), mesh=square())
    got.square().sum().backward()
    same([got, source.grad], [want, x.grad])


class Scaled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(x, weight)
        return x * weight

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[1], (grad * ctx.saved_tensors[0]).sum(0)


class Passed(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x)
    backward = staticmethod(lambda ctx, grad: grad)


def check_weights_that_manual_shards_share_get_whole_gradients():
    def on_rows(rows, layer, scale):
        out = torch.zeros(rows.shape, device=rows.device)
        out[:, 1:].add_(Scaled.apply(layer(rows), scale)[:, 1:])
        return (Passed.apply(out).sin() * scale) * rows + scale

    def gradients(device, spec):
        x, scale = (t.to(device).requires_grad_() for t in (draw(0, 4, 3), draw(1, 3)))
        layer, doubled = copy.deepcopy(linear).to(device), scale * 2
        if device == "cpu":
            y = on_rows(x, layer, doubled)
        else:
            rows = xs.enable_manual_sharding(x, spec, mesh=square()).global_tensor
            y = xs.disable_manual_sharding(
                on_rows(rows, layer, doubled), spec, (4, 3), mesh=square()
            )
        (y * doubled).square().sum().backward()
        return [x.grad, scale.grad, layer.weight.grad, layer.bias.grad]

    linear = nn.Linear(3, 3)
    for spec in [("data", None), (("data", "model"), None), (None, None)]:
        same(gradients("xla", spec), gradients("cpu", spec))


def check_manual_shards_along_different_axes():
    want = [draw(0, 4, 3).requires_grad_(), draw(1, 3, 6).requires_grad_()]
    x, weight = (tensor.detach().to("xla").requires_grad_() for tensor in want)
    rows = xs.enable_manual_sharding(x, ("data", None), mesh=square())
    blocks = rows @ xs.enable_manual_sharding(weight, (None, "model"), mesh=square())
    with pytest.raises(ValueError, match=r"differ along the mesh's axes \[1\]"):
        xs.disable_manual_sharding(blocks, ("data", None), (4, 3), mesh=square())
    got = xs.disable_manual_sharding(blocks, ("data", "model"), (4, 6), mesh=square())
    with pytest.raises(NotImplementedError, match="differentiated again"):
        torch.autograd.grad(got.sum(), x, create_graph=True)
    got.square().sum().backward()
    (want[0] @ want[1]).square().sum().backward()
    same([x.grad, weight.grad], [tensor.grad for tensor in want])


def check_a_bad_index_in_any_manual_shard_is_reported():
    table, total = torch.arange(5.0).to("xla"), torch.ones(4).to("xla")
    spec = (("data", "model"),)

    def add_rows(*ids):
        own = xs.enable_manual_sharding(torch.tensor(ids).to("xla") + 1, spec, mesh=square())
        total.add_(xs.disable_manual_sharding(table[own], spec, (4,), mesh=square()))
        torch_xla.sync(wait=True)

    add_rows(0, 1, 2, 3)
    with pytest.raises(IndexError, match="index 8 "):
        add_rows(0, 1, 7, 3)
    for shard in xs.XLAShardedTensor(total).local_shards:
        assert torch.equal(shard.data, torch.tensor([2.0, 3, 4, 5])[shard.indices])


def check_gradients_can_be_marked():
    x = draw(0, 4, 4).to("xla").requires_grad_()
    y = xs.mark_sharding_with_gradients(x, square(), (None, "data"))
    (gradient,) = torch.autograd.grad(y.sum(), x)
    same(gradient, torch.ones(4, 4))
    assert shapes(y) == shapes(gradient) == [(4, 2)] * 4


def check_dtensor():
    from torch.distributed.tensor import DeviceMesh, Shard, distribute_module, distribute_tensor

    def partition(name, module, mesh):
        if isinstance(module, nn.Linear):
            module.weight = nn.Parameter(distribute_tensor(module.weight, mesh, [Shard(-1)]))

    model = distribute_module(network(), DeviceMesh("xla", list(range(4))), partition)
    same_weights(train(model, loader(xs.get_1d_mesh("x"), "x")), train(network()))
    assert shapes(model[0].weight) == [(16, 2)] * 4


def check_checkpoints_load_on_another_mesh():
    def make(seed, mesh, spec):
        model = network(seed).to("xla")
        xs.mark_sharding(model[0].weight, mesh, spec)
        return model, torch.optim.Adam(model.parameters())

    data, want = list(loader(square(), "data")), network()
    model, optimizer = make(0, square(), ("model", "data"))
    train(model, data[:2], optimizer)
    manager = xc.CheckpointManager("checkpoints", save_interval=2)
    assert manager.save_async(2, {"model": model, "optimizer": optimizer.state_dict()})
    model, optimizer = make(1, xs.get_1d_mesh(), (None, 0))
    state = {"model": model.state_dict(), "optimizer": xc.prime_optimizer(optimizer).state_dict()}
    manager.restore(2, state)
    optimizer.load_state_dict(state["optimizer"])
    train(model, data[2:], optimizer)
    same_weights(model, train(want, optimizer=torch.optim.Adam(want.parameters())))
    assert shapes(optimizer.state[model[0].weight]["exp_avg"]) == [(16, 2)] * 4
    on_cpu = {"model": network().state_dict()}
    dcp.load(on_cpu, checkpoint_id="checkpoints/2", no_dist=True)
    assert not on_cpu["model"]["0.weight"].equal(network()[0].weight)


def check_torch_compile_keeps_the_shards():
    def marking(x):
        hidden = model[1](model[0](x))
        xs.mark_sharding(hidden, mesh, ("data", "model"))
        return model[2](xs.mark_sharding_with_gradients(hidden, mesh, ("data", None)))

    mesh, model = square(), network().to("xla")
    xs.mark_sharding(model[0].weight, mesh, ("model", None))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Dynamo")
        compiled = torch.compile(marking, backend="openxla")
        train(compiled, loader(mesh, "data"), sgd(model.parameters()))
    same_weights(model, train(network()))
    assert shapes(model[0].weight) == [(8, 8)] * 4


def check_a_barrier_in_the_backward_pass():
    model, want, (x, _) = network().to("xla"), network(), BATCHES[0]
    xs.apply_backward_optimization_barrier(model[2])
    fsdp_utils.apply_xla_patch_to_nn_linear(model, xs.xla_patched_nn_linear_forward)
    model(marked(x, ("data", None))).sum().backward()
    want(x).sum().backward()
    assert "optimization_barrier" in xm.get_stablehlo([model[0].weight.grad])
    same(model[0].weight.grad, want[0].weight.grad)


def check_bounded_sizes_share_one_program():
    def step(x, weight, limit):
        loss = (x[x[:, 0] > limit] @ weight).square().mean()
        return [loss, *torch.autograd.grad(loss, weight)]

    x, weight = draw(0, 8, 4), draw(1, 4, 6).requires_grad_()
    split = marked(x, ("data", None)), marked(weight.detach(), (None, "model")).requires_grad_()
    before = compilations()
    for limit in (-0.5, 0.5):
        with torch_xla.bounded_shapes():
            got = step(*split, limit)
        torch_xla.sync()
        same(got, step(x, weight, limit))
    assert compilations() == before + 1
    same((torch_xla.bounded(x[:5], 0, 8) @ split[1]).sum(0), (x[:5] @ weight).sum(0))


def check_a_sharding_is_drawn():
    x = marked(draw(0, 4, 4), ("model", None))
    assert visualize_tensor_sharding(x) == "| CPU 0,2 |\n| CPU 1,3 |"
    assert visualize_sharding("{devices=[2,2]0,1,2,3}") == "| CPU 0 | CPU 1 |\n| CPU 2 | CPU 3 |"
    assert visualize_sharding("{replicated}") == "| CPU 0,1,2,3 |"
    assert xs.unwrap_sharded_tensor(xs.wrap_if_sharded(x)) is x is not xs.wrap_if_sharded(x)


def check_memory_is_counted_for_one_device():
    before = xm.get_memory_info()["bytes_used"]
    x = marked(torch.ones(1024, 256), ("data", "model"))
    assert xm.get_memory_info()["bytes_used"] - before == x.nbytes // 4


def check_bad_meshes_and_specs_raise_at_the_line():
    x = torch.ones(4, 4, device="xla")
    for arguments in [
        (range(2), (2,)),
        ([0, 0, 1, 2], (4,)),
        (range(4), (3,)),
        (range(4), (2, 2), "aa"),
    ]:
        with pytest.raises(ValueError):
            xs.Mesh(*arguments)
    for spec in [("data",), ("data", "data"), (0, "data"), ("x", None), (2, None), "data"]:
        with pytest.raises(ValueError):
            xs.mark_sharding(x, square(), spec)
    with pytest.raises(ValueError, match="fsdp"):
        SpmdFullyShardedDataParallel(network(), mesh=square())
    with pytest.raises(RuntimeError, match="SPMD"):
        torch_xla.launch(print)


if __name__ == "__main__":
    run_checks(globals())
