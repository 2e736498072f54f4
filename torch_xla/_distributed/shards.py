"""Tensors of which each replica keeps another part, as under FSDP and ZeRO."""

import functools
import importlib
import weakref
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import torch

from torch_xla import _XLAC
from torch_xla._compat import distributed, saving
from torch_xla._compat.wrapping import Function
from torch_xla._core import imports, nested
from torch_xla._distributed import replicas as _replicas
from torch_xla._distributed.group import Group

_owners: weakref.WeakKeyDictionary[object, tuple[Group, Collection[torch.Tensor]]] = (
    weakref.WeakKeyDictionary()
)


def register(owner: object, replicas: Group, shards: Collection[torch.Tensor]) -> None:
    """For as long as `owner` lives."""
    if replicas.size > 1:
        _owners[owner] = replicas, shards
        _adapt_pytorch()


def _all() -> Iterator[tuple[torch.Tensor, Group]]:
    return ((shard, group) for group, shards in list(_owners.values()) for shard in shards)


def groups() -> dict[int, Group]:
    """By the `id` of each shard, the replicas that keep the other parts."""
    return {id(shard): group for shard, group in _all()}


def groups_behind(optimizer: torch.optim.Optimizer) -> list[Group]:
    """Those whose members have to take or skip the optimizer's step together."""
    optimizer = getattr(optimizer, "optimizer", optimizer)  # accelerate wraps it
    if optimizer in _owners:
        return [_owners[optimizer][0]]
    known = groups()
    parameters = (id(p) for group in optimizer.param_groups for p in group["params"])
    return list(dict.fromkeys(known[key] for key in parameters if key in known))


def require_all_saved(data: Any, master_only: bool, global_master: bool) -> None:
    here = _replicas.place()
    if master_only and (here.size if global_master else here.local_size) > 1 and _are_in(data):
        raise ValueError(
            "The data has shards of FSDP or ZeRO, and only the master's would be saved. "
            "Give each replica a path of its own and master_only=False, or use CheckpointManager."
        )


def _are_in(data: Any) -> bool:
    """Also as a state dict has them."""
    storages = {_XLAC._xla_get_tensor_id(shard) for shard, _ in _all() if nested.is_on_xla(shard)}
    tensors = nested.find(data, nested.is_on_xla) if storages else []
    return any(_XLAC._xla_get_tensor_id(tensor) in storages for tensor in tensors)


def _total_norm(
    original: Function,
    tensors: torch.Tensor | Iterable[torch.Tensor],
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Any:
    """The gradient of a shard stands for the whole gradient."""
    known = {id(shard.grad): group for shard, group in _all() if shard.grad is not None}
    parts = defaultdict(list)
    for tensor in [tensors] if isinstance(tensors, torch.Tensor) else tensors:
        parts[known.get(id(tensor))].append(tensor)
    terms = [
        term
        for group, own in parts.items()
        for term in ([group.gather(original(own, norm_type))] if group else own)
    ]
    return original(terms, norm_type, error_if_nonfinite, foreach)


@torch.no_grad()
def clip_joint_norm(
    replicas: Group, shards: Sequence[torch.Tensor], max_norm: float, norm_type: float
) -> torch.Tensor:
    """Takes every gradient for a part of one that `replicas` share out."""
    gradients = [shard.grad.detach() for shard in shards if shard.grad is not None]
    own = torch.nn.utils.get_total_norm(gradients, norm_type)
    norm: torch.Tensor = torch.linalg.vector_norm(replicas.gather(own), norm_type)
    torch.nn.utils.clip_grads_with_norm_(shards, max_norm, norm)
    return norm


def _use_our_planners(_: object) -> None:
    """PyTorch's would take the replicas' shards for copies, and keep one."""

    def planners() -> Any:
        return importlib.import_module("torch_xla.experimental.distributed_checkpoint")

    saving.set_default_planners(
        lambda: planners().SPMDSavePlanner(), lambda: planners().SPMDLoadPlanner()
    )


@functools.cache
def _adapt_pytorch() -> None:
    distributed.wrap_total_norm(_total_norm)
    imports.after_import("torch.distributed.checkpoint", _use_our_planners)
