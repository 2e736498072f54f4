"""Checks that each of three replicas runs."""

import copy
import functools
import math
import os
import time
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed import _functional_collectives as functional
from torch.nn.utils import clip_grad_norm_
from torch.utils.checkpoint import checkpoint

import torch_xla
import torch_xla.core.functions as xf
import torch_xla.core.xla_model as xm
import torch_xla.distributed.xla_backend
import torch_xla.distributed.xla_multiprocessing as xmp
import torch_xla.runtime as xr
from tests.distributed.support import (
    BATCHES,
    clipped_step,
    draw,
    network,
    run_checks,
    same,
    same_weights,
    sgd,
    share_of_batches,
    train,
)
from tests.support import executions
from torch_xla import amp
from torch_xla.distributed import fsdp
from torch_xla.distributed.zero_redundancy_optimizer import ZeroRedundancyOptimizer
from torch_xla.experimental.distributed_checkpoint import (
    CheckpointManager,
    _planners,
    prime_optimizer,
)

COUNT = 3
EVERY = draw(0, COUNT, 6, 3)
rank = xr.global_ordinal


def mine(every=EVERY):
    return every[rank()].to("xla")


def batches():
    return share_of_batches(rank(), COUNT)


def check_ordinals():
    assert (xr.world_size(), xr.global_device_count(), torch_xla.device_count()) == (3, 3, 1)
    assert xm.mesh_reduce("", (rank(), xm.is_master_ordinal()), list) == [
        (0, True),
        (1, False),
        (2, False),
    ]
    assert xm.rendezvous("", b"\0" * rank()) == [b"", b"\0", b"\0\0"]
    assert xm.do_on_ordinals(lambda x: x.is_cpu, [mine()], [1]) == (True if rank() == 1 else None)


def check_a_serial_executor_admits_one_at_a_time():
    def occupy():
        os.mkdir("occupied")
        time.sleep(0.05)
        os.rmdir("occupied")

    xm.rendezvous("together")
    xmp.MpSerialExecutor().run(occupy)


def check_reductions():
    spoilt = EVERY.clone()
    spoilt[1, 0, 0] = math.nan
    integers, truths = (EVERY * 50).short(), EVERY > 0
    in_place = [mine(), mine(integers).t(), mine(truths), mine(EVERY * 1j), mine()[:0]]
    assert xm.all_reduce("sum", in_place) is in_place
    sums = [integers.sum(0).short().t(), truths.any(0), EVERY.sum(0) * 1j, EVERY[0, :0]]
    pairs = [
        *zip(in_place, [EVERY.sum(0), *sums], strict=True),
        (xm.all_reduce("sum", mine(), scale=0.5), EVERY.sum(0) / 2),
        (xm.all_reduce("mul", mine()), EVERY.prod(0)),
        (xm.all_reduce("max", mine(spoilt)), spoilt.amax(0)),
        (xm.all_reduce("and", mine(truths)), truths.all(0)),
        (xm.all_reduce("or", mine(integers)), integers[0] | integers[1] | integers[2]),
        (xm.reduce_scatter("min", mine(), 2.0, -1, 3), 2 * EVERY.amin(0)[:, rank(), None]),
    ]
    same(*zip(*pairs, strict=True))


def check_movements():
    shared, grouped = mine(), xm.all_gather(mine(), groups=[[2, 0], [1]])
    xm.collective_broadcast([shared], root_ordinal=1)
    permuted = [EVERY[2], EVERY[0], torch.zeros(6, 3)][rank()]
    pairs = [
        (shared, EVERY[1]),
        (grouped, EVERY[1] if rank() == 1 else torch.cat([EVERY[2], EVERY[0]])),
        (xm.all_gather(mine(), dim=-1), torch.cat(list(EVERY), 1)),
        (xm.all_gather(mine()[0, 0]), EVERY[:, 0, 0]),
        (xm.all_to_all(mine(), 0, 1, 3), torch.cat(list(EVERY.chunk(3, 1)[rank()]), 1)),
        (xm.collective_permute(mine(), [[0, 1], [2, 0]]), permuted),
    ]
    same(*zip(*pairs, strict=True))


def check_gradients_are_those_of_the_summed_losses():
    every, x = EVERY.clone().requires_grad_(), mine().requires_grad_()

    def loss(results, rank):
        return sum((result.sin() * (rank + i + 1)).sum() for i, result in enumerate(results))

    def on_one_cpu(rank):
        sent = every[rank - 1] if rank else torch.zeros(6, 3)
        parts = torch.cat(list(every.chunk(3, 1)[rank]), 1)
        total = every.sum(0)
        return [total, every.amax(0), every.flatten(0, 1), total.chunk(3)[rank], parts, sent]

    sum(loss(on_one_cpu(other), other) for other in range(COUNT)).backward()
    results = [
        xm.all_reduce("sum", x),
        xm.all_reduce("max", x),
        xm.all_gather(x),
        xm.reduce_scatter("sum", x, 1.0, 0, 3),
        xm.all_to_all(x, 0, 1, 3),
        xm.collective_permute(x, [[0, 1], [1, 2]]),
    ]
    loss(results, rank()).backward()
    same(x.grad, every.grad[rank()])


def check_functions_keep_gradients_local():
    every, x = EVERY.clone().requires_grad_(), mine().requires_grad_()
    (every.sum(0).sin().sum() + every.prod(0).sum() + every.cos().sum()).backward()
    total, product, gathered = xf.all_reduce("sum", x), xf.all_reduce("mul", x), xf.all_gather(x, 1)
    (total.sin().sum() + product.sum() + gathered.cos().sum()).backward()
    same(x.grad, every.grad[rank()])


def check_batch_norm_over_uneven_batches():
    sizes, whole = [1, 2, 3], (draw(1, 6, 3, 2) + 100).requires_grad_()
    x = whole.detach().split(sizes)[rank()].to("xla").requires_grad_()
    norm = xf.SyncBatchNorm(3, momentum=1).to("xla")
    got, want = norm(x), nn.BatchNorm1d(3)(whole)
    got.sin().sum().backward()
    want.sin().sum().backward()
    for ours, all_rows in ((got, want), (x.grad, whole.grad)):
        torch.testing.assert_close(ours.cpu(), all_rows.split(sizes)[rank()], atol=1e-4, rtol=0)
    same([norm.running_var, norm.running_mean], torch.var_mean(whole, (0, 2), correction=0))


def check_a_step_with_its_collectives_is_one_program():
    model, data = network(rank()).to("xla"), batches()
    xm.broadcast_master_param(model)
    xm.wait_device_ops()
    before = executions()
    train(model, data, step=xm.optimizer_step)
    xm.wait_device_ops()
    assert executions() - before == len(data)
    same_weights(model, train(network()))


def check_order_holds_when_the_replicas_cut_differently():
    totals = []
    for step in range(4):
        totals.append(xm.all_reduce("sum", mine() * step))
        xm.all_reduce("sum", mine()[0])  # nobody holds its result
        if step == rank():
            totals[-1].cpu()
    same(totals, [EVERY.sum(0) * step for step in range(4)])


def check_a_failed_op_sends_nothing():
    with pytest.raises(IndexError):
        bad = mine().index_select(0, torch.tensor([[99.0]]).to("xla").sum(1).long())
        (xm.all_reduce("sum", bad) if rank() == 0 else bad).cpu()
    same(xm.all_reduce("sum", mine()), EVERY.sum(0))


def check_mismatched_calls_raise_on_every_replica():
    with pytest.raises(RuntimeError, match=r"do not match.*all_reduce of f32\[6,3\]"):
        (xm.all_gather(mine()) if rank() == 1 else xm.all_reduce("sum", mine())).cpu()
    with pytest.raises(RuntimeError, match="another number of rows"):
        xm.collective_permute(mine(), [[0, 1]] if rank() else [[0, 2]]).cpu()
    same(xm.all_reduce("sum", mine()), EVERY.sum(0))


def check_bad_arguments_raise_at_the_line():
    for call in (
        lambda: xm.all_reduce("mean", mine()),
        lambda: xm.all_reduce("sum", mine(), groups=[[0, 1]]),
        lambda: xm.reduce_scatter("sum", mine()[:4], 1.0, 0, 3),
        lambda: xm.all_to_all(mine(), 0, 0, 2),
        lambda: xm.collective_permute(mine(), [[0, 1], [2, 1]]),
        lambda: xm.collective_broadcast([mine()], root_ordinal=3),
    ):
        with pytest.raises(ValueError):
            call()


def check_torch_distributed():
    def new(*shape):
        return torch.empty(shape, device="xla")

    mean, reduced, parts, stacked = mine(), mine(), [new(6, 3) for _ in range(3)], new(18, 3)
    scattered, part, swapped, uneven = new(6, 3), new(2, 3), new(6, 3), new(3 * rank() + 3, 3)
    gathered = [new(6, 3) for _ in range(3)] if rank() == 2 else None
    dist.all_reduce(mean, dist.ReduceOp.AVG)
    dist.reduce(reduced, dst=1, op=dist.ReduceOp.MAX)
    dist.all_gather(parts, mine())
    dist.group.WORLD._allgather_base(stacked, mine()).wait()  # its name in every version
    dist.gather(mine(), gathered, dst=2)
    dist.scatter(scattered, list(EVERY.to("xla")) if rank() == 1 else None, src=1)
    dist.group.WORLD._reduce_scatter_base(part, mine()).wait()
    dist.all_to_all_single(swapped, mine())
    dist.all_to_all_single(uneven, mine(), [rank() + 1] * 3, [1, 2, 3])
    total = functional.wait_tensor(functional.all_reduce(mine(), "sum", dist.group.WORLD))
    pairs = [
        (mean, EVERY.mean(0)),
        (reduced, EVERY.amax(0) if rank() == 1 else EVERY[rank()]),
        (torch.stack(gathered or parts), EVERY),
        (stacked, EVERY.flatten(0, 1)),
        (scattered, EVERY[rank()]),
        (part, EVERY.sum(0).chunk(3)[rank()]),
        (swapped, EVERY.chunk(3, 1)[rank()].flatten(0, 1)),
        (uneven, EVERY.split([1, 2, 3], 1)[rank()].flatten(0, 1)),
        (total + 0, EVERY.sum(0)),
    ]
    same(*zip(*pairs, strict=True))


def check_gathering_into_one_tensor():
    options, whole = dist.GatherOptions(), torch.zeros(18 * (rank() == 1), 3, device="xla")
    options.rootRank = 1
    dist.group.WORLD.gather_single(whole, mine(), options).wait()
    same(whole, EVERY.flatten(0, 1)[: len(whole)])


def check_messages_objects_and_subgroups():
    arrived, objects, total = torch.empty(6, 3, device="xla"), [None] * 3, mine()
    ring = [
        dist.P2POp(dist.isend, mine(), (rank() + 1) % 3),
        dist.P2POp(dist.irecv, arrived, (rank() - 1) % 3),
    ]
    for work in dist.batch_isend_irecv(ring):
        work.wait()
    dist.all_gather_object(objects, {"rank": rank()})
    assert objects == [{"rank": other} for other in range(3)]
    pair = dist.new_group([0, 2])
    if rank() != 1:
        dist.all_reduce(total, group=pair)
    dist.barrier()
    same([arrived, total], [EVERY[rank() - 1], EVERY[1] if rank() == 1 else EVERY[0] + EVERY[2]])


def check_ddp():
    for options in ({}, {"gradient_as_bucket_view": True, "find_unused_parameters": True}):
        model = nn.parallel.DistributedDataParallel(network(rank()).to("xla"), **options)
        same_weights(train(model, batches()), train(network()))


def check_pytorchs_zero():
    from torch.distributed.optim import ZeroRedundancyOptimizer

    model = nn.parallel.DistributedDataParallel(network().to("xla"))
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=0.1, momentum=0.9)
    same_weights(train(model, batches(), optimizer), train(network()))


def check_zero_clips_and_resumes():
    def make(model):
        options = {"max_norm": 0.1, "lr": 0.1, "momentum": 0.9, "save_master_weights": True}
        return ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, **options)

    model, want = network().to("xla"), network()
    first, second = make(model), make(model)
    train(model, batches()[:2], first)
    sizes = [state["momentum_buffer"].numel() for state in first.base_optimizer.state.values()]
    assert sizes == [math.ceil(parameter.numel() / 3) for parameter in want.parameters()]
    second.load_state_dict(first.state_dict())
    same_weights(train(model, batches()[2:], second), train(want, step=clipped_step(want, 0.1)))


def check_fsdp():
    def wrapper(module, **options):
        return fsdp.XlaFullyShardedDataParallel(fsdp.checkpoint_module(module), **options)

    want = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), network(), nn.Linear(4, 4), nn.Linear(4, 4))
    want[4].weight = want[3].weight
    want[0].bias.requires_grad_(False)
    policy = functools.partial(fsdp.wrap.size_based_auto_wrap_policy, min_num_params=100)
    model = fsdp.XlaFullyShardedDataParallel(
        copy.deepcopy(want), auto_wrap_policy=policy, auto_wrapper_callable=wrapper
    )
    assert isinstance(model[2][0], fsdp.XlaFullyShardedDataParallel)
    assert [len(p) for p in model.parameters()] == [-(-p.numel() // 3) for p in want.parameters()]
    assert type(model.module.module) is nn.Sequential and model.module[1] is model[1]
    names = [name for name, _ in model.get_original_names_and_sharded_parameters()]
    assert names == [name for name, _ in want.named_parameters()]
    train(model, batches(), step=lambda optimizer: (model.clip_grad_norm_(0.1), optimizer.step()))
    state = {"model": model.state_dict(), "shard_metadata": model.get_shard_metadata()}
    xm.save(state, f"fsdp-{rank()}.pth", master_only=False)
    xm.rendezvous("saved")
    joined, _ = fsdp.consolidate_sharded_model_checkpoints("fsdp-", save_model=False)
    torch.testing.assert_close(joined, train(want, step=clipped_step(want, 0.1)).state_dict())


def check_checkpoint_manager():
    manager = CheckpointManager("checkpoints", save_interval=1)
    assert manager.save_async(1, {f"own{rank()}": mine()})
    state = {f"own{(rank() + 1) % 3}": mine()}
    manager.restore(1, state)
    same(state.values(), EVERY[(rank() + 1) % 3])


def sharded(module):
    policy = functools.partial(fsdp.wrap.size_based_auto_wrap_policy, min_num_params=100)
    return fsdp.XlaFullyShardedDataParallel(module, auto_wrap_policy=policy)


def same_outputs(got, want):
    same(got(EVERY.view(-1)[:8].to("xla")), want(EVERY.view(-1)[:8]))


def check_pytorchs_clipping_sees_all_shards():
    def step(optimizer):
        clip_grad_norm_(model.parameters(), 0.1)
        xm.optimizer_step(optimizer)

    model, want = sharded(network()), network()
    xm.broadcast_master_param(model)
    same_outputs(train(model, batches(), step=step), train(want, step=clipped_step(want, 0.1)))


def check_pytorchs_checkpointing_inside_fsdp():
    class Nested(nn.Module):
        def __init__(self, outer, inner):
            super().__init__()
            torch.manual_seed(0)
            self.first, self.gain = nn.Linear(8, 8), nn.Parameter(torch.randn(1, 8))
            self.rest, self.outer, self.inner = network(), outer, inner

        def middle(self, x):
            return checkpoint(self.rest, x * self.gain, use_reentrant=self.inner) * self.gain[:, :4]

        def forward(self, x):
            return checkpoint(self.middle, self.first(x), use_reentrant=self.outer)

    for forms in ((True, True), (False, False), (True, False)):
        same_outputs(
            train(sharded(Nested(*forms)), batches()[:1]), train(Nested(*forms), BATCHES[:1])
        )


def check_fsdp_loads_a_whole_state():
    model, want = sharded(network(1)), network(2)
    model.load_state_dict(want.state_dict())
    same_outputs(model, want)


def check_an_overflow_on_one_replica_skips_the_step_on_all():
    for zero in (False, True):
        model = network().to("xla") if zero else sharded(network())
        optimizer = (
            ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=0.1)
            if zero
            else torch.optim.SGD(model.parameters(), lr=0.1)
        )
        scaler = amp.GradScaler(init_scale=4.0)
        scaler.scale(model(batches()[0][0]).sum()).backward()
        if rank() == 1:
            next(model.parameters()).grad.fill_(math.inf)
        scaler.step(optimizer)
        scaler.update()
        assert scaler.get_scale() == 2
        same_outputs(model, network())


def check_zero_refuses_optimizers_that_look_at_whole_tensors():
    class Renamed(torch.optim.AdamW):
        pass

    ZeroRedundancyOptimizer([mine()], Renamed, lr=0.1)
    with pytest.raises(ValueError, match="each element"):
        ZeroRedundancyOptimizer([mine()], torch.optim.Adafactor)


def check_shards_are_not_saved_by_the_master_alone():
    model = sharded(network())
    with pytest.raises(ValueError, match="master_only=False"):
        xm.save({"model": model.state_dict()}, "master.pt")


def check_fsdp_and_zero_resume_from_a_manager():
    def with_fsdp(seed):
        model = sharded(network(seed))
        return {"model": model, "optimizer": sgd(model.parameters())}

    def with_zero(seed):
        model, options = network(seed).to("xla"), {"grad_clipping": False, "momentum": 0.9}
        optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=0.1, **options)
        return {"model": model, "optimizer": optimizer}

    manager = CheckpointManager("resumed", save_interval=1, max_to_keep=1)
    for make, save in ((with_fsdp, manager.save), (with_zero, manager.save_async)):
        first, second = make(0), make(1)
        train(first["model"], batches()[:2], first["optimizer"])
        save(2, first)
        with pytest.raises(ValueError, match="prime_optimizer"):
            manager.restore(2, second)
        prime_optimizer(second["optimizer"])
        manager.restore(2, second)
        same_outputs(train(second["model"], batches()[2:], second["optimizer"]), train(network()))


def check_shards_survive_pytorchs_own_save():
    model, other = sharded(network(0)), sharded(network(1))
    dcp.save({"model": model}, checkpoint_id="plain")
    dcp.load({"model": other}, checkpoint_id="plain")
    same_outputs(other, network(0))


def check_each_replica_gets_back_its_own_values():
    def state(own, common):
        return {"x": own[: rank() + 1], "position": own[0, 0].item(), "common": common.to("xla")}

    manager, got = CheckpointManager("own", save_interval=1), state(mine() * 0, EVERY * 0)
    manager.save(1, state(mine(), EVERY))
    manager.restore(1, got)
    torch.testing.assert_close(got, state(mine(), EVERY))
    keys = dcp.FileSystemReader("own/1").read_metadata().state_dict_metadata
    assert [key for key in keys if key.startswith("common")] == ["common"]
    with (
        mock.patch.object(_planners, "_rank_and_size", return_value=(0, 2)),
        pytest.raises(ValueError, match="3 replicas"),
    ):
        manager.restore(1, got)


def check_a_refused_save_raises_on_every_replica():
    manager = CheckpointManager("refused", save_interval=1)
    os.makedirs("refused", exist_ok=True)
    Path("refused/1").touch()
    with pytest.raises(FileExistsError):
        manager.save(1, {"x": mine()})
    assert manager.save(2, {"x": mine()})


def main(index):
    dist.init_process_group("xla", init_method="xla://")
    run_checks(globals(), index)
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.optim.SGD([torch.zeros(1)])  # its imports are slow, and forked workers share them
    torch_xla.launch(main, start_method="fork")
