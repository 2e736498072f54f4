"""What DTensor's `distribute_tensor` and `distribute_module` call for an `xla` DeviceMesh."""

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from torch_xla._distributed import spmd
from torch_xla.distributed.spmd._marking import mark_sharding
from torch_xla.distributed.spmd._mesh import Mesh
from torch_xla.distributed.spmd._tensor import XLAShardedTensor

if TYPE_CHECKING:
    from torch.distributed.tensor import DeviceMesh, Placement


def xla_distribute_tensor(
    tensor: torch.Tensor,
    device_mesh: "DeviceMesh",
    placements: "Sequence[Placement] | None" = None,
) -> XLAShardedTensor:
    """Switches SPMD on. A tensor that is on the device already is split in place."""
    spmd.use_spmd()
    mesh = Mesh(device_mesh.mesh.flatten().tolist(), device_mesh.mesh.shape)
    if placements is not None and len(placements) != device_mesh.ndim:
        raise ValueError(f"Expected {device_mesh.ndim} placements, but got {len(placements)}.")
    spec: list[list[int]] = [[] for _ in tensor.shape]
    for axis, placement in enumerate(placements or ()):
        if placement.is_shard():
            dim: int = placement.dim  # type: ignore[attr-defined]
            if not -tensor.dim() <= dim < tensor.dim():
                raise ValueError(f"{placement!r} does not fit a tensor of {tensor.shape}.")
            spec[dim].append(axis)
        elif not placement.is_replicate():
            raise NotImplementedError(f"An xla tensor cannot have the placement {placement!r}.")
    marked = mark_sharding(tensor.detach().to("xla"), mesh, spec)
    return marked.requires_grad_(tensor.requires_grad)  # type: ignore[return-value]


def xla_distribute_module(
    module: nn.Module,
    device_mesh: "DeviceMesh",
    partition_fn: Callable[[str, nn.Module, "DeviceMesh"], object] | None = None,
    input_fn: Callable[..., Any] | None = None,
    output_fn: Callable[..., Any] | None = None,
) -> nn.Module:
    """Switches SPMD on. What `partition_fn` leaves unmarked goes to each device whole."""
    spmd.use_spmd()
    module.to("xla")
    if partition_fn is not None:
        for name, submodule in module.named_modules():
            partition_fn(name, submodule, device_mesh)

    def call(function: Callable[..., Any], owner: nn.Module, value: Any) -> Any:
        takes_module = len(inspect.signature(function).parameters) != 2
        return function(owner, value, device_mesh) if takes_module else function(value, device_mesh)

    if input_fn is not None:
        module.register_forward_pre_hook(lambda owner, inputs: call(input_fn, owner, inputs))
    if output_fn is not None:
        module.register_forward_hook(lambda owner, _, output: call(output_fn, owner, output))
    return module
