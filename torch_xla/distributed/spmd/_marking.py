import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import torch

from torch_xla import _XLAC, _spmd
from torch_xla._compat.dynamo import uncompiled
from torch_xla.distributed.spmd._mesh import Mesh, PartitionSpec, or_global
from torch_xla.distributed.spmd._tensor import XLAShardedTensor, unwrap_sharded_tensor

_Axes = list[list[int]]


def _checked_axes(tensor: torch.Tensor, mesh: Mesh, spec: PartitionSpec) -> _Axes:
    if not _spmd.is_spmd():
        raise RuntimeError("Sharding needs SPMD. Call torch_xla.runtime.use_spmd() first.")
    if tensor.device.type != "xla":
        raise ValueError(f"Only an xla tensor can be sharded, but this is on {tensor.device}.")
    axes = mesh._axes(spec)
    if len(axes) != tensor.dim():
        raise ValueError(f"The partition spec {spec} does not fit a tensor of {tensor.shape}.")
    return axes


def _mark(tensor: torch.Tensor, mesh: Mesh, axes: _Axes) -> None:
    if not _spmd.is_partitioned():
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
    _mark(t, mesh, _checked_axes(t, mesh, partition_spec))
    return XLAShardedTensor(t)


class _MarkedCopy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor, mesh: Mesh, axes: _Axes) -> torch.Tensor:
        ctx.sharding = mesh, axes
        copy = torch.empty_like(tensor)
        _mark(copy, mesh, axes)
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
    copy: torch.Tensor = _MarkedCopy.apply(t, mesh, _checked_axes(t, mesh, partition_spec))
    return copy


class MarkShardingFunction:
    """The older spelling of `mark_sharding_with_gradients`."""

    apply = staticmethod(mark_sharding_with_gradients)


@uncompiled
def clear_sharding(t: torch.Tensor) -> torch.Tensor:
    """Gives each device all of `t` again."""
    if t.device.type == "xla" and _spmd.is_partitioned() and _XLAC._covers_storage(t):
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


class _Reinterpret(torch.autograd.Function):
    """Between a split tensor and each device's own shard of it."""

    @staticmethod
    def forward(
        ctx: Any, tensor: torch.Tensor, mesh: Mesh, axes: _Axes, to_shard: bool
    ) -> torch.Tensor:
        ctx.inverse = mesh, axes, not to_shard
        if not _spmd.is_partitioned():
            return tensor.clone()
        op = torch.ops.lazuli.own_shard if to_shard else torch.ops.lazuli.join_shards
        dimensions = [dim for dim, entry in enumerate(axes) for _ in entry]
        listed = [axis for entry in axes for axis in entry]
        result: torch.Tensor = op(
            tensor, mesh.mesh_shape, mesh.device_ids.tolist(), dimensions, listed
        )
        if not to_shard:
            _mark(result, mesh, axes)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        return _Reinterpret.apply(gradient, *ctx.inverse), None, None, None


def _counts(mesh: Mesh, axes: _Axes) -> list[int]:
    return [math.prod(mesh.mesh_shape[axis] for axis in entry) for entry in axes]


@uncompiled
def enable_manual_sharding(
    t: torch.Tensor, partition_spec: PartitionSpec, *, mesh: Mesh | None = None
) -> XLAShardedTensor:
    """Returns a tensor of one shard's size. Each device runs ops on it with its own shard."""
    mesh = or_global(mesh)
    axes = _checked_axes(t, mesh, partition_spec)
    counts = _counts(mesh, axes)
    if any(size % count for size, count in zip(t.shape, counts, strict=True)):
        raise ValueError(f"Manual shards have to be even, but {t.shape} is split {counts} ways.")
    return XLAShardedTensor(_Reinterpret.apply(t, mesh, axes, True))


@uncompiled
def disable_manual_sharding(
    t: torch.Tensor,
    partition_spec: PartitionSpec,
    full_shape: Sequence[int],
    *,
    mesh: Mesh | None = None,
) -> XLAShardedTensor:
    """Joins the devices' own tensors, as the shards of one of `full_shape`."""
    mesh = or_global(mesh)
    axes = _checked_axes(t, mesh, partition_spec)
    joined = [size * count for size, count in zip(t.shape, _counts(mesh, axes), strict=True)]
    if joined != list(full_shape):
        raise ValueError(f"Shards of {t.shape} add up to {joined}, not to {list(full_shape)}.")
    return XLAShardedTensor(_Reinterpret.apply(t, mesh, axes, False))
