"""FSDPv2: fully sharded data parallelism as a set of SPMD shardings."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from torch_xla._distributed import spmd as _spmd
from torch_xla.distributed import spmd as xs
from torch_xla.distributed.fsdp.wrap import _wrap_children, _Wrapper
from torch_xla.distributed.spmd._mesh import or_global


class SpmdFullyShardedDataParallel(_Wrapper):
    """Moves a module to the device, and splits its parameters over the mesh's axis `'fsdp'`.

    The output, or the first element of a tuple, is split by its first dimension over that axis and
    `extra_data_axis`, unless `shard_output(output, mesh)` is given to mark it.
    """

    def __init__(
        self,
        module: nn.Module,
        *,
        mesh: xs.Mesh | None = None,
        shard_output: Callable[[Any, xs.Mesh], object] | None = None,
        auto_wrap_policy: Callable[..., bool] | None = None,
        auto_wrapper_callable: Callable[..., nn.Module] | None = None,
        extra_data_axis: str | None = None,
    ) -> None:
        super().__init__()
        self._mesh, self._shard_output = or_global(mesh), shard_output
        self._batch_axes = ("fsdp",) if extra_data_axis is None else (extra_data_axis, "fsdp")
        self._mesh._axes([self._batch_axes])  # raises if the mesh lacks one
        if auto_wrap_policy is not None:
            wrapper = functools.partial(
                auto_wrapper_callable or SpmdFullyShardedDataParallel,
                mesh=self._mesh,
                extra_data_axis=extra_data_axis,
            )
            _wrap_children(module, auto_wrap_policy, wrapper)
        self._orig_module = module.to("xla")
        for parameter in module.parameters():
            if parameter.dim() > 0 and not _spmd.sharding_spec(parameter).startswith("{devices"):
                self._split(parameter)

    def _split(self, parameter: torch.Tensor) -> None:
        """By the longest dimension, with a preference for those that divide evenly."""
        count, sizes = self._mesh.shape()["fsdp"], list(parameter.shape)
        dim = sizes.index(max(sizes, key=lambda size: (size % count == 0, size)))
        spec = ["fsdp" if i == dim else None for i in range(len(sizes))]
        xs.mark_sharding(parameter, self._mesh, spec)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        output = self._orig_module(*args, **kwargs)
        first = output[0] if isinstance(output, tuple | list) and output else output
        if self._shard_output is not None:
            self._shard_output(output, self._mesh)
        elif isinstance(first, torch.Tensor) and first.dim() > 0:
            xs.mark_sharding(first, self._mesh, [self._batch_axes] + [None] * (first.dim() - 1))
        return output
