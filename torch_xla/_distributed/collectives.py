"""The functions of `xm` that involve all replicas.

`pin_layout`, `channel_id` and `use_global_device_ids` steer how XLA matches its own collectives
across programs. Ours match whatever the programs are, so these are accepted and have no effect.
"""

import itertools
import pickle
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TextIO, TypeVar

import torch

from torch_xla._compat.dynamo import uncompiled
from torch_xla._compat.private import pytree
from torch_xla._core import devices as _devices
from torch_xla._core import steps
from torch_xla._distributed import exchange
from torch_xla._distributed import replicas as _replicas
from torch_xla._distributed import shards as _shards
from torch_xla._distributed.group import Groups, group_of, members_of

REDUCE_SUM = "sum"
REDUCE_MUL = "mul"
REDUCE_AND = "and"
REDUCE_OR = "or"
REDUCE_MIN = "min"
REDUCE_MAX = "max"

_Value = TypeVar("_Value", torch.Tensor, list[torch.Tensor])
_Result = TypeVar("_Result")


def xrt_world_size() -> int:
    return _replicas.place().size


def get_ordinal() -> int:
    return _replicas.place().rank


def get_local_ordinal() -> int:
    return _replicas.place().local_rank


def is_master_ordinal(local: bool = True) -> bool:
    """Whether this is the first replica of its host, or with `local=False` the first of all."""
    return (get_local_ordinal() if local else get_ordinal()) == 0


def master_print(
    *args: object, fd: TextIO | None = None, local: bool = False, flush: bool = False
) -> None:
    if is_master_ordinal(local):
        print(*args, file=fd, flush=flush)


def _scaled(tensor: torch.Tensor, scale: float) -> torch.Tensor:
    return tensor if scale == 1 else (tensor * scale).to(tensor.dtype)


def _each(function: Callable[[torch.Tensor], torch.Tensor], value: Any, output: Any) -> Any:
    """Applies `function` to a tensor or to each of a list, and writes to `output` if given."""
    if isinstance(value, torch.Tensor):
        result = function(value)
        if output is not None and output.shape != result.shape:
            raise ValueError(f"The output has size {output.shape}, but the result {result.shape}.")
        return result if output is None else output.copy_(result)
    outputs = [None] * len(value) if output is None else output
    return [_each(function, *pair) for pair in zip(value, outputs, strict=True)]


def _split(tensor: torch.Tensor, dim: int, count: int, replicas: int) -> torch.Tensor:
    """Equal parts along `dim`, stacked."""
    if count != replicas:
        raise ValueError(f"Cannot split into {count} parts for a group of {replicas} replicas.")
    if tensor.size(dim) % count:
        raise ValueError(f"Size {dim} of {tensor.shape} does not divide into {count} equal parts.")
    dim %= tensor.dim()
    return torch.unflatten(tensor, dim, (count, tensor.size(dim) // count)).movedim(dim, 0)


def _join(stacked: torch.Tensor, dim: int) -> torch.Tensor:
    if stacked.dim() == 1:
        return stacked
    stacked[0].size(dim)  # raises if there is no such dimension
    dim %= stacked.dim() - 1
    return stacked.movedim(0, dim).flatten(dim, dim + 1)


@uncompiled
def all_reduce(
    reduce_type: str,
    inputs: _Value,
    scale: float = 1.0,
    groups: Groups = None,
    pin_layout: bool = True,
) -> _Value:
    """A tensor gives a new tensor; a list is updated in place. One replica ignores `scale`."""
    exchange.reduction(reduce_type)
    group = group_of(groups)
    alone = _replicas.place().size == 1
    if isinstance(inputs, torch.Tensor):
        if alone:
            return inputs.clone()
        return _scaled(exchange.reduce(group, reduce_type, inputs), scale)
    if not alone:
        exchange.reduce_in_place(group, reduce_type, inputs, scale)
    return inputs


@uncompiled
def all_gather(
    value: _Value,
    dim: int = 0,
    groups: Groups = None,
    output: _Value | None = None,
    pin_layout: bool = True,
    channel_id: int | None = None,
    use_global_device_ids: bool | None = None,
) -> _Value:
    """Concatenates the replicas' tensors along `dim`. Scalars become a vector."""
    group = group_of(groups)

    def gather(tensor: torch.Tensor) -> torch.Tensor:
        torch.atleast_1d(tensor).size(dim)  # raises before anything is exchanged
        return _join(exchange.gather(group, tensor), dim)

    result: _Value = _each(gather, value, output)
    return result


@uncompiled
def reduce_scatter(
    reduce_type: str,
    input: _Value,
    scale: float,
    scatter_dim: int,
    shard_count: int,
    groups: Groups = None,
    output: _Value | None = None,
    pin_layout: bool = True,
    channel_id: int | None = None,
    use_global_device_ids: bool | None = None,
) -> _Value:
    """Reduces, and keeps this replica's part along `scatter_dim`."""
    group = group_of(groups)

    def scatter(tensor: torch.Tensor) -> torch.Tensor:
        parts = _split(tensor, scatter_dim, shard_count, group.size)
        return _scaled(exchange.reduce_scatter(group, reduce_type, parts), scale)

    result: _Value = _each(scatter, input, output)
    return result


@uncompiled
def all_to_all(
    value: torch.Tensor,
    split_dimension: int,
    concat_dimension: int,
    split_count: int,
    groups: Groups = None,
    pin_layout: bool = True,
) -> torch.Tensor:
    """Sends one part to each replica, and concatenates the parts that arrive."""
    group = group_of(groups)
    value.size(concat_dimension)  # raises before anything is exchanged
    parts = _split(value, split_dimension, split_count, group.size)
    return _join(exchange.transpose(group, parts), concat_dimension)


@uncompiled
def collective_permute(value: torch.Tensor, pairs: Sequence[Sequence[int]]) -> torch.Tensor:
    """Sends along each `[source, target]`. A replica that is no target gets zeros."""
    group = group_of()
    links = [(int(source), int(target)) for source, target in pairs]
    for ends in zip(*links, strict=True):
        if len(set(ends)) < len(ends) or not all(0 <= end < group.size for end in ends):
            raise ValueError(
                f"The pairs {pairs} have to name replicas below {group.size}, each at most once "
                "as a source and once as a target."
            )
    sent = [int((group.rank, other) in links) for other in range(group.size)]
    received = [int((other, group.rank) in links) for other in range(group.size)]
    rows = exchange.all_to_all(group, value[None][: sum(sent)], sent, received)
    return rows[0] if any(received) else rows.sum(0).to(value.dtype)


@uncompiled
def collective_broadcast(
    tensors: Sequence[torch.Tensor],
    root_ordinal: int = 0,
    groups: Groups = None,
    pin_layout: bool = True,
) -> None:
    """Overwrites the tensors with those of replica `root_ordinal`.

    A group that lacks that replica is left as it is.
    """
    size = _replicas.place().size
    if not 0 <= root_ordinal < size:
        raise ValueError(f"root_ordinal is {root_ordinal}, but there are {size} replicas.")
    members = members_of(groups)
    if root_ordinal in members and len(members) > 1:
        exchange.broadcast_in_place(group_of(groups), list(tensors), members.index(root_ordinal))


def broadcast_master_param(model: torch.nn.Module) -> None:
    """Gives each replica the parameters and buffers of replica 0, but leaves it its shards."""
    shards, tensors = _shards.groups(), itertools.chain(model.parameters(), model.buffers())
    collective_broadcast([x for x in tensors if id(x) not in shards and not x.is_meta])
    steps.sync()


def rendezvous(tag: str, payload: bytes | str = b"", replicas: Sequence[int] = ()) -> list[bytes]:
    """Ends the step, waits for all replicas, and returns their payloads."""
    if replicas and sorted(replicas) != list(members_of(None)):
        raise ValueError(f"The rendezvous {tag!r} has to include all replicas, not {replicas}.")
    if not isinstance(payload, bytes | str):
        raise TypeError(f"The payload has to be bytes, not {type(payload).__name__}.")
    steps.sync()
    return group_of().gather_bytes(payload.encode() if isinstance(payload, str) else payload)


def xla_rendezvous(
    payload: bytes = b"", ordinals: Sequence[int] | None = None, tag: str | None = None
) -> list[bytes]:
    return rendezvous(tag or "", payload, ordinals or ())


def mesh_reduce(tag: str, data: Any, reduce_fn: Callable[[list[Any]], _Result]) -> _Result:
    """Applies `reduce_fn` to the list of all replicas' `data`, whose tensors arrive on the CPU."""
    steps.sync()
    on_host = pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.detach().cpu(), data)
    return reduce_fn([pickle.loads(x) for x in group_of().gather_bytes(pickle.dumps(on_host))])


def _fetch_gradients(optimizer: torch.optim.Optimizer, groups: Groups = None) -> list[torch.Tensor]:
    """Those that are still to be averaged. accelerate calls this too, even under FSDP."""
    shards, members = _shards.groups(), set(members_of(groups))
    gradients = []
    for parameter in (p for group in optimizer.param_groups for p in group["params"]):
        sharing = set(shards[id(parameter)].members) if id(parameter) in shards else set()
        if parameter.grad is None or members <= sharing:  # FSDP has averaged it
            continue
        if len(members & sharing) > 1:
            raise ValueError(
                f"The replicas {sorted(members & sharing)} keep different shards of a parameter. "
                "Give `groups` whose members keep the same shard."
            )
        gradients.append(parameter.grad.data)
    return gradients


def reduce_gradients(
    optimizer: torch.optim.Optimizer, groups: Groups = None, pin_layout: bool = True
) -> None:
    """Averages the gradients over the replicas of each group."""
    count = len(members_of(groups))
    if count > 1:
        all_reduce(REDUCE_SUM, _fetch_gradients(optimizer, groups), 1 / count, groups)


def optimizer_step(
    optimizer: torch.optim.Optimizer,
    barrier: bool = False,
    optimizer_args: Mapping[str, Any] | None = None,
    groups: Groups = None,
    pin_layout: bool = True,
) -> Any:
    """Averages the gradients and steps. With `barrier`, it ends the step too."""
    reduce_gradients(optimizer, groups)
    loss = optimizer.step(**(optimizer_args or {}))
    if barrier:
        steps.sync()
    return loss


def set_replication(device: _devices.DeviceLike, devices: Sequence[_devices.DeviceLike]) -> None:
    """Checks that `device` is among `devices`. It is the launcher that decides the replicas."""
    if devices and _devices.index_of(device) not in map(_devices.index_of, devices):
        raise ValueError(f"{device} is not among the devices {devices}.")
