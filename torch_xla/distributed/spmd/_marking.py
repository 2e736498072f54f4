import dataclasses
from typing import Any

import torch

from torch_xla import _XLAC
from torch_xla._compat.dynamo import uncompiled
from torch_xla._distributed import spmd
from torch_xla.distributed.spmd._mesh import Mesh, PartitionSpec, or_global
from torch_xla.distributed.spmd._tensor import XLAShardedTensor, unwrap_sharded_tensor

Axes = list[list[int]]


def checked_axes(tensor: torch.Tensor, mesh: Mesh, spec: PartitionSpec) -> Axes:
    if not spmd.is_spmd():
        raise RuntimeError("Sharding needs SPMD. Call torch_xla.runtime.use_spmd() first.")
    if tensor.device.type != "xla":
        raise ValueError(f"Only an xla tensor can be sharded, but this is on {tensor.device}.")
    axes = mesh._axes(spec)
    if len(axes) != tensor.dim():
        raise ValueError(f"The partition spec {spec} does not fit a tensor of {tensor.shape}.")
    return axes


def mark(tensor: torch.Tensor, mesh: Mesh, axes: Axes) -> None:
    if not spmd.is_partitioned():
        return
    where = mesh.mesh_shape, mesh.device_ids.tolist()
    if _XLAC._covers_storage(tensor):
        return _XLAC._mark_sharding(tensor, *where, axes)
    # A sharding belongs to a whole storage. A part is written back through a marked copy, which
    # steers the compiler and keeps the part an alias.
    part, axes = tensor.data, list(axes)
    for dim, stride in enumerate(part.stride()):
        if stride == 0 and part.size(dim) > 1:
            part, axes[dim] = part.narrow(dim, 0, 1), []
    marked = torch.empty(part.shape, dtype=part.dtype, device=part.device)
    _XLAC._mark_sharding(marked, *where, axes)
    part.copy_(marked.copy_(part))


@uncompiled
def mark_sharding(t: torch.Tensor, mesh: Mesh, partition_spec: PartitionSpec) -> XLAShardedTensor:
    """Splits `t` over the devices, in place, and keeps it so through later writes.

    The spec has an entry for each dimension: the axis of the mesh that splits it, by name or
    number, a tuple of several, or None. Along the other axes the shards are copies.
    """
    mesh = or_global(mesh)
    mark(t, mesh, checked_axes(t, mesh, partition_spec))
    return XLAShardedTensor(t)


class _MarkedCopy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor, mesh: Mesh, axes: Axes) -> torch.Tensor:
        ctx.sharding = mesh, axes
        copy = torch.empty_like(tensor)
        mark(copy, mesh, axes)
        return copy.copy_(tensor)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        return _MarkedCopy.apply(gradient, *ctx.sharding), None, None


@uncompiled
def mark_sharding_with_gradients(
    t: torch.Tensor, mesh: Mesh, partition_spec: PartitionSpec
) -> torch.Tensor:
    """Returns a split copy of `t`, whose gradient is split alike."""
    mesh = or_global(mesh)
    copy: torch.Tensor = _MarkedCopy.apply(t, mesh, checked_axes(t, mesh, partition_spec))
    return copy


class MarkShardingFunction:
    """The older spelling of `mark_sharding_with_gradients`."""

    apply = staticmethod(mark_sharding_with_gradients)


@uncompiled
def clear_sharding(t: torch.Tensor) -> torch.Tensor:
    """Gives each device all of `t` again."""
    if t.device.type == "xla" and spmd.is_partitioned() and _XLAC._covers_storage(t):
        _XLAC._mark_sharding(t, [], [], [[]] * t.dim())
        _XLAC._unmark_sharding(t)
    return unwrap_sharded_tensor(t)


@dataclasses.dataclass
class ShardingSpec:
    """A sharding for batches, as a loader's `input_sharding`.

    One process loads whole batches, so `minibatch` makes no difference.
    """

    mesh: Mesh
    partition_spec: PartitionSpec
    minibatch: bool = False

    def __post_init__(self) -> None:
        or_global(self.mesh)._axes(self.partition_spec)

    def can_apply(self, t: torch.Tensor) -> bool:
        return t.dim() == len(self.partition_spec)

    def apply(self, t: torch.Tensor) -> None:
        """Marks `t`, unless it has another number of dimensions, as labels often do."""
        if self.can_apply(t):
            mark_sharding(t, self.mesh, self.partition_spec)
