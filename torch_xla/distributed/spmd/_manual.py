"""Manual sharding: tensors of which each device has its own, and their gradients.

Such a tensor knows the axes of the mesh along which it varies, and so does the node of autograd
that made it. Where a node has an input that varies along fewer axes, such as a weight that all
devices share, each device has only a part of that input's gradient. A hook adds the parts up.
"""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Self

import torch

from torch_xla._compat import private
from torch_xla._compat.dynamo import uncompiled
from torch_xla._compat.private import pytree
from torch_xla._core.nested import is_on_xla
from torch_xla._distributed import spmd
from torch_xla.distributed.spmd._marking import Axes, checked_axes, mark
from torch_xla.distributed.spmd._mesh import Mesh, PartitionSpec, or_global
from torch_xla.distributed.spmd._tensor import XLAShardedTensor

_VARIES = "lazuli_varies"  # the key in a node's metadata


class _Axis(NamedTuple):
    mesh_shape: tuple[int, ...]
    devices: tuple[int, ...]
    number: int


_Variation = frozenset[_Axis]


def _variation(mesh: Mesh, axes: Axes) -> _Variation:
    shape, devices = tuple(mesh.mesh_shape), tuple(mesh.device_ids.tolist())
    return frozenset(_Axis(shape, devices, n) for entry in axes for n in entry if shape[n] > 1)


def _convert(
    tensor: torch.Tensor, shape: Sequence[int], devices: Sequence[int], axes: Axes, to_shard: bool
) -> torch.Tensor:
    op = torch.ops.lazuli.own_shard if to_shard else torch.ops.lazuli.join_shards
    dimensions = [dim for dim, entry in enumerate(axes) for _ in entry]
    with private.WithoutSubclasses():
        result: torch.Tensor = op(tensor, shape, devices, dimensions, [n for e in axes for n in e])
    return result


def _summed(gradient: torch.Tensor, given: _Variation, wanted: _Variation | None) -> torch.Tensor:
    """Over the axes that are not `wanted`. With None, the result is an ordinary tensor."""
    meshes = {(axis.mesh_shape, axis.devices) for axis in given}
    if len(meshes) > 1:
        raise NotImplementedError("Manual shards of several meshes cannot share a gradient.")
    if torch.is_grad_enabled():
        raise NotImplementedError(
            "The gradient of a tensor that manual shards share cannot be differentiated again."
        )
    shape, devices = meshes.pop() if meshes else ((), ())
    kept = sorted(axis.number for axis in wanted or ())
    summed = sorted({axis.number for axis in given} - set(kept))
    rest: Axes = [[]] * gradient.dim()
    with private.WithoutSubclasses():
        total = _convert(gradient[None, None], shape, devices, [kept, summed, *rest], False).sum(1)
    return (total if wanted is None else _convert(total, shape, devices, [kept, *rest], True))[0]


def _sum_shared(
    given: _Variation, wanted: dict[int, _Variation | None], gradients: Sequence[Any], _: Any
) -> tuple[Any, ...]:
    return tuple(
        _summed(gradient, given, wanted[i]) if i in wanted and gradient is not None else gradient
        for i, gradient in enumerate(gradients)
    )


def _is_open(node: Any) -> bool:
    return node is not None and not hasattr(node, "variable") and _VARIES not in node.metadata


def _variation_of(node: Any) -> _Variation | None:
    """None for an ordinary tensor's node."""
    if hasattr(node, "variable"):
        return node.variable._varies if isinstance(node.variable, OwnShard) else None
    found: _Variation | None = node.metadata[_VARIES]
    return found


def _adopt(last: Any, varies: _Variation, since: float = math.inf) -> None:
    """Notes that `last` varies, as do the nodes before it whose numbers start at `since`.

    Any other node varies as its inputs do, for TorchScript and C++ make nodes unseen.
    """
    waiting = [last]
    while waiting:
        node = waiting.pop()
        if not _is_open(node):
            continue
        sources = [source for source, _ in node.next_functions]
        if earlier := list(filter(_is_open, sources)):
            waiting += [node, *earlier]
            continue
        inputs = {i: _variation_of(source) for i, source in enumerate(sources) if source}
        known = [found for found in inputs.values() if found is not None]
        known += [varies] if node is last or node._sequence_nr() >= since else []
        own = node.metadata[_VARIES] = known[0].union(*known) if known else None
        if wanted := {i: found for i, found in inputs.items() if found != own}:
            assert own is not None
            node.register_hook(functools.partial(_sum_shared, own, wanted))


def _version(tensor: torch.Tensor) -> int:
    return 0 if tensor.is_inference() else private.version_of(tensor)


def _on_xla(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if is_on_xla(leaf)]


def _make_own(tensor: Any, varies: _Variation) -> None:
    if type(tensor) in (torch.Tensor, XLAShardedTensor, OwnShard):
        tensor.__class__ = OwnShard
        tensor._varies |= varies


def _adopt_all(tensors: Iterable[torch.Tensor]) -> None:
    """For nodes that no op has seen being made, as those of an `autograd.Function`."""
    for tensor in tensors:
        if isinstance(tensor, OwnShard):
            _adopt(tensor.grad_fn, tensor._varies)


class OwnShard(XLAShardedTensor):
    """A tensor of which each device has its own. Ops on it give such tensors too."""

    _varies: _Variation = frozenset()

    @classmethod
    @uncompiled
    def __torch_function__(  # type: ignore[override]
        cls, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        with private.WithoutSubclasses():
            operands = _on_xla((args, kwargs))
            own = [tensor for tensor in operands if isinstance(tensor, OwnShard)]
            varies = frozenset[_Axis]().union(*(tensor._varies for tensor in own))
            _adopt_all(own)
            versions = {id(tensor): _version(tensor) for tensor in operands}
            since, had_cache = private.next_autograd_number(), torch.is_autocast_cache_enabled()
            torch.set_autocast_cache_enabled(False)  # other ops would get a cast with our hook
            try:
                result = func(*args, **(kwargs or {}))
            finally:
                torch.set_autocast_cache_enabled(had_cache)
            written = [tensor for tensor in operands if _version(tensor) != versions[id(tensor)]]
            written += [base for base in map(private.base_of, written) if base is not None]
            is_lookup = func in _LOOKUPS
            made = [] if is_lookup else [t for t in _on_xla(result) if id(t) not in versions]
            for tensor in written + made:
                _make_own(tensor, varies)
                _adopt(tensor.grad_fn, varies, since)
        return result

    @property
    def global_tensor(self) -> torch.Tensor:
        return self

    def detach(self) -> Self:
        return torch.Tensor.detach(self)  # type: ignore[return-value]


# These give tensors that need not vary as their arguments do.
_LOOKUPS = (torch.autograd.grad, private.base_getter)


class _Reinterpret(torch.autograd.Function):
    """Between a split tensor and each device's own shard of it."""

    @staticmethod
    def forward(
        ctx: Any, tensor: torch.Tensor, mesh: Mesh, axes: Axes, to_shard: bool
    ) -> torch.Tensor:
        ctx.inverse = mesh, axes, not to_shard
        if not spmd.is_partitioned():
            return tensor.clone()
        result = _convert(tensor, mesh.mesh_shape, mesh.device_ids.tolist(), axes, to_shard)
        if not to_shard:
            mark(result, mesh, axes)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        return _Reinterpret.apply(gradient, *ctx.inverse), None, None, None


def _counts(mesh: Mesh, axes: Axes) -> list[int]:
    return [math.prod(mesh.mesh_shape[axis] for axis in entry) for entry in axes]


@uncompiled
def enable_manual_sharding(
    t: torch.Tensor, partition_spec: PartitionSpec, *, mesh: Mesh | None = None
) -> XLAShardedTensor:
    """Returns a tensor of one shard's size. Each device runs ops on it with its own shard."""
    mesh = or_global(mesh)
    axes = checked_axes(t, mesh, partition_spec)
    counts = _counts(mesh, axes)
    if any(size % count for size, count in zip(t.shape, counts, strict=True)):
        raise ValueError(f"Manual shards have to be even, but {t.shape} is split {counts} ways.")
    if isinstance(t, OwnShard):
        raise ValueError("The tensor is sharded manually already.")
    shard = _Reinterpret.apply(t, mesh, axes, True)
    if not spmd.is_partitioned():
        return XLAShardedTensor(shard)
    if shard.grad_fn is not None:
        shard.grad_fn.metadata[_VARIES] = _variation(mesh, axes)
    _make_own(shard, _variation(mesh, axes))
    own: OwnShard = shard
    return own


def _check_joins_all(varies: _Variation, joined: _Variation, mesh: Mesh) -> None:
    everywhere = _variation(mesh, [list(range(len(mesh.mesh_shape)))])
    if joined != everywhere and (left := (varies & everywhere) - joined):
        raise ValueError(
            f"The shards differ along the mesh's axes {sorted(axis.number for axis in left)}, "
            "which the partition spec leaves out. Join them along a new dimension, and reduce that."
        )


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
    axes = checked_axes(t, mesh, partition_spec)
    joined = [size * count for size, count in zip(t.shape, _counts(mesh, axes), strict=True)]
    if joined != list(full_shape):
        raise ValueError(f"Shards of {t.shape} add up to {joined}, not to {list(full_shape)}.")
    if isinstance(t, OwnShard):
        _check_joins_all(t._varies, _variation(mesh, axes), mesh)
    _adopt_all([t])
    result = _Reinterpret.apply(t, mesh, axes, False)
    if result.grad_fn is not None and spmd.is_partitioned():
        _adopt(result.grad_fn, _variation(mesh, axes))
        result.grad_fn.metadata[_VARIES] = None  # its own result is an ordinary tensor
    return XLAShardedTensor(result)
