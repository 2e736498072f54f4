"""Training steps that span several devices, for compiling where there are none."""

from collections.abc import Callable

import torch
import torch.distributed as dist

import torch_xla.distributed.spmd as xs
from benchmarks import models
from torch_xla._distributed.group import Group
from torch_xla.experimental.spmd_fully_sharded_data_parallel import SpmdFullyShardedDataParallel


def sharded_gpt(device: str) -> Callable[[], torch.Tensor]:
    """FSDP along one axis of the mesh and tensor parallelism along the other."""
    mesh = xs.Mesh(range(4), (2, 2), ("fsdp", "model"))
    gpt = models.Gpt(2047, 128, 256, 4, 2).to(device)
    head = list(gpt.parameters())[-1]
    xs.mark_sharding(head, mesh, ("model", "fsdp"))  # whose shards are uneven
    model = SpmdFullyShardedDataParallel(gpt, mesh=mesh)
    optimizer = torch.optim.AdamW(model.parameters())
    ids = xs.mark_sharding(torch.randint(2047, (8, 128)).to(device), mesh, ("fsdp", None))

    def step() -> torch.Tensor:
        loss = torch.nn.functional.cross_entropy(model(ids).flatten(0, 1), ids.flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step


class Unconnected(Group):
    """Records the exchanges of one replica, whose peers do not exist."""

    def __init__(self, size: int) -> None:
        super().__init__(dist.HashStore(), 0, 1, dist.default_pg_timeout)
        self.size, self._for_xla = size, list(range(size))


def data_parallel_gpt(device: str, replicas: int = 8) -> Callable[[], torch.Tensor]:
    """As `xm.optimizer_step` and DDP do it."""
    from torch_xla._distributed import exchange

    model = models.Gpt(2048, 128, 256, 4, 2).to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    ids, group = torch.randint(2048, (8, 128)).to(device), Unconnected(replicas)

    def step() -> torch.Tensor:
        loss = torch.nn.functional.cross_entropy(model(ids).flatten(0, 1), ids.flatten())
        loss.backward()
        gradients = [each.grad for each in model.parameters() if each.grad is not None]
        exchange.reduce_in_place(group, "sum", gradients, 1 / replicas)
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step
