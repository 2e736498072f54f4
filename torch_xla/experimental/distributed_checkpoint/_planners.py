"""Planners for tensors on the device, and for state that differs between replicas.

The format takes values under one key for copies, and keeps one. Where they are no copies, the first
replica's keeps the key, and the others get `<key>@replica<rank>of<size>`.
"""

import dataclasses
import hashlib
import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch.distributed import checkpoint as dcp
from torch.distributed.checkpoint.metadata import MetadataIndex
from torch.distributed.checkpoint.planner import WriteItemType

from torch_xla._compat import saving
from torch_xla._core import steps
from torch_xla._distributed import replicas

_OWN_KEY = re.compile(r"(?P<key>.*)@replica(?P<rank>\d+)of(?P<size>\d+)", re.DOTALL)


def _rank_and_size() -> tuple[int, int]:
    if dist.is_initialized():
        return dist.get_rank(), dist.get_world_size()
    return replicas.place().rank, replicas.place().size


def _renamed(index: MetadataIndex, key: str) -> MetadataIndex:
    return MetadataIndex(key, index.offset, index.index)


def _digest(data: Any) -> bytes:
    if not isinstance(data, torch.Tensor):
        return hashlib.sha256(data.getbuffer()).digest()
    digest = hashlib.sha256(f"{data.dtype}{data.shape}".encode())
    flat = data.detach().cpu().resolve_conj().resolve_neg().flatten()
    digest.update(flat.clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy().data)
    return digest.digest()


class _Contents(NamedTuple):
    """What a replica tells the coordinator beside its plan."""

    paths: Any
    suffix: str
    digests: dict[str, bytes]


def _with_own_keys(plan: dcp.SavePlan, keys: set[str]) -> dcp.SavePlan:
    paths, suffix, _ = plan.planner_data
    items = [
        dataclasses.replace(item, index=_renamed(item.index, item.index.fqn + suffix))
        if item.index.fqn in keys
        else item
        for item in plan.items
    ]
    if paths is not None:
        paths = {**paths, **{key + suffix: (key + suffix,) for key in keys}}
    return dataclasses.replace(plan, items=items, planner_data=paths)


class SPMDSavePlanner(dcp.DefaultSavePlanner):
    """Saves each tensor whole. The host holds one at a time, and the shards stay where they are.

    What differs between replicas is saved for each of them.
    """

    def create_local_plan(self) -> dcp.SavePlan:
        rank, size = _rank_and_size()
        if size == 1:
            return super().create_local_plan()
        saving.forget_plans(self)  # the values decide, and they change
        plan = super().create_local_plan()
        items = [item for item in plan.items if item.type != WriteItemType.SHARD]
        digests = {item.index.fqn: _digest(self.resolve_data(item)) for item in items}
        contents = _Contents(plan.planner_data, f"@replica{rank}of{size}", digests)
        return dataclasses.replace(plan, planner_data=contents)

    def create_global_plan(self, all_plans: list[dcp.SavePlan]) -> Any:
        if not isinstance(all_plans[0].planner_data, _Contents):
            return super().create_global_plan(all_plans)
        digests = defaultdict(set)
        for plan in all_plans:
            for key, digest in plan.planner_data.digests.items():
                digests[key].add(digest)
        taken: set[str] = set()
        plans = []
        for plan in all_plans:
            differing = {key for key in plan.planner_data.digests if len(digests[key]) > 1}
            plans.append(_with_own_keys(plan, differing & taken))
            taken |= differing
        return super().create_global_plan(plans)

    def lookup_object(self, index: MetadataIndex) -> Any:
        if index.fqn not in self.state_dict and (match := _OWN_KEY.fullmatch(index.fqn)):
            index = _renamed(index, match["key"])
        return super().lookup_object(index)

    def resolve_data(self, write_item: dcp.WriteItem) -> Any:
        data = super().resolve_data(write_item)
        if isinstance(data, torch.Tensor) and data.device.type == "xla":
            return data.detach().cpu()
        return data


def _require_primed(state: Any, saved: Mapping[str, Any], path: str = "") -> None:
    """Only what has a place is loaded, so a new optimizer would silently stay new."""
    for name, value in state.items() if isinstance(state, Mapping) else enumerate(state):
        if isinstance(value, Mapping | list):
            _require_primed(value, saved, f"{path}{name}.")
    if isinstance(state, Mapping) and "param_groups" in state:
        name = "base_state" if "base_state" in state else "state"
        if not state.get(name, True) and any(key.startswith(f"{path}{name}.") for key in saved):
            raise ValueError(
                f"The checkpoint has {path}{name}, but the optimizer has no state to load it into. "
                "Call prime_optimizer first."
            )


class SPMDLoadPlanner(dcp.DefaultLoadPlanner):
    """Loads into tensors in place. Each keeps its own sharding, whatever was saved.

    A tensor that was saved in pieces is put together on the host and uploaded once, so that loading
    compiles nothing.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._staged: dict[str, tuple[torch.Tensor, int]] = {}  # and how many elements it lacks

    def create_local_plan(self) -> dcp.LoadPlan:
        assert self.metadata is not None
        saved = self.metadata.state_dict_metadata
        _require_primed(self.original_state_dict, saved)
        own = self._own_keys(saved)
        described = {**saved, **{key: saved[own_key] for key, own_key in own.items()}}
        self.metadata = dataclasses.replace(self.metadata, state_dict_metadata=described)
        plan = super().create_local_plan()
        items = [
            dataclasses.replace(item, storage_index=_renamed(index, own.get(index.fqn, index.fqn)))
            for item in plan.items
            for index in [item.storage_index]
        ]
        return dataclasses.replace(plan, items=items)

    def _own_keys(self, saved: Mapping[str, Any]) -> dict[str, str]:
        """Where this replica's values are, of those wanted that differ between replicas."""
        rank, size = _rank_and_size()
        own = {}
        for match in filter(None, map(_OWN_KEY.fullmatch, saved)):
            if match["key"] not in self.state_dict:
                continue
            if int(match["size"]) != size:
                raise ValueError(
                    f"{match['key']} differs between the {match['size']} replicas that saved it, "
                    f"so it cannot be loaded by {size}. Leave it out, or take the first replica's "
                    "with torch.distributed.checkpoint.load and its DefaultLoadPlanner."
                )
            if int(match["rank"]) == rank:
                own[match["key"]] = match.string
        return own

    def resolve_tensor(self, read_item: dcp.ReadItem) -> torch.Tensor:
        target, name = self.lookup_tensor(read_item.dest_index), read_item.dest_index.fqn
        if target.device.type == "xla":
            if name not in self._staged:
                empty = torch.empty(target.shape, dtype=target.dtype, device="cpu")
                self._staged[name] = empty, target.numel()
            target = self._staged[name][0]
        part: torch.Tensor = self.transform_tensor(read_item, target)
        return part

    def commit_tensor(self, read_item: dcp.ReadItem, tensor: torch.Tensor) -> None:
        name = read_item.dest_index.fqn
        if name not in self._staged:
            return
        whole, missing = self._staged.pop(name)
        if missing > tensor.numel():
            self._staged[name] = whole, missing - tensor.numel()
        else:
            self.lookup_tensor(read_item.dest_index).detach().copy_(whole)


@torch.no_grad()
def prime_optimizer(optimizer: torch.optim.Optimizer) -> torch.optim.Optimizer:
    """Makes a new optimizer create its state, so that a checkpoint has tensors to load into.

    It takes one step with gradients of zero, and puts the parameters and their gradients back.
    """
    parameters = [p for group in optimizer.param_groups for p in group["params"] if p.requires_grad]
    before = [(parameter.clone(), parameter.grad) for parameter in parameters]
    for parameter in parameters:
        parameter.grad = torch.zeros_like(parameter)
    optimizer.step()
    for parameter, (value, gradient) in zip(parameters, before, strict=True):
        parameter.copy_(value)
        parameter.grad = gradient
    before.clear()
    steps.sync(wait=True)
    return optimizer
