"""Finding and replacing things inside batches, state dicts and other nested data."""

import copy
import enum
import functools
import types
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from itertools import chain
from typing import Any

import torch
from torch.nn.utils.rnn import PackedSequence

from torch_xla import _XLAC

MOST_LEVELS = 200

_Test = Callable[[Any], bool]
_OPAQUE = (
    *(str, bytes, int, float, types.NoneType, torch.Tensor, enum.Enum),
    *(type, types.ModuleType, types.FunctionType, types.MethodType),
)


@functools.lru_cache(256)
def _slot_names(kind: type) -> list[str]:
    bases = [vars(base) for base in kind.__mro__ if "__slots__" in vars(base)]
    members = (member for base in bases for member in base.values())
    return [member.__name__ for member in members if isinstance(member, types.MemberDescriptorType)]


def _elements(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | deque | set) else []


def _attributes(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, Mapping) and not isinstance(value, dict):
        return []  # they are where it keeps its items
    slots = [(n, getattr(value, n)) for n in _slot_names(value.__class__) if hasattr(value, n)]
    return [*getattr(value, "__dict__", {}).items(), *slots]


def _walk(data: Any, is_wanted: _Test) -> Iterator[tuple[Any, Any]]:
    """Each container and wanted value with what holds it, in order. Cycles are entered once."""
    seen: dict[int, Any] = {}
    stack = [(data, None, 0)]
    while stack:
        value, holder, level = stack.pop()
        wanted = is_wanted(value)
        if not wanted and isinstance(value, _OPAQUE):
            continue
        yield value, holder
        if wanted or id(value) in seen:
            continue
        if level == MOST_LEVELS:
            raise ValueError(f"The data is nested more than {MOST_LEVELS} levels deep.")
        seen[id(value)] = value
        parts = [*chain(*value.items())] if isinstance(value, Mapping) else _elements(value)
        parts += [part for _, part in _attributes(value)]
        stack += [(part, value, level + 1) for part in reversed(parts)]


def find(data: Any, is_wanted: _Test) -> list[Any]:
    """The distinct values in `data` that are wanted."""
    found = {id(value): value for value, _ in _walk(data, is_wanted) if is_wanted(value)}
    return list(found.values())


def _leading_to_wanted(data: Any, is_wanted: _Test) -> set[int]:
    holders, stack = defaultdict(list), []
    for value, holder in _walk(data, is_wanted):
        holders[id(value)].append(id(holder))
        if is_wanted(value):
            stack.append(id(value))
    found = set(stack)
    while stack:
        new = set(holders[stack.pop()]) - found
        found |= new
        stack += new
    return found - {id(None)}


def replace(data: Any, is_wanted: _Test, convert: Callable[[Any], Any]) -> Any:
    """`data` with the wanted values converted. Only the containers around them are copied."""
    changing = _leading_to_wanted(data, is_wanted)
    made: dict[int, Any] = {}

    def rebuild(value: Any) -> Any:
        if id(value) in made:
            return made[id(value)]
        if is_wanted(value):
            made[id(value)] = convert(value)
        elif id(value) not in changing:
            return value
        elif isinstance(value, tuple | set):
            make = getattr(value, "_make", type(value))
            made[id(value)] = make([rebuild(item) for item in value])
        elif isinstance(value, Mapping) and not isinstance(value, MutableMapping):
            made[id(value)] = {rebuild(key): rebuild(item) for key, item in value.items()}
        else:
            new = made[id(value)] = _shallow_copy(value)
            for index, element in enumerate(_elements(value)):
                new[index] = rebuild(element)
            if isinstance(value, Mapping):
                items = [(rebuild(key), rebuild(item)) for key, item in value.items()]
                if any(id(key) in changing for key in value):
                    new.clear()
                for key, item in items:
                    new[key] = item
            for name, part in _attributes(value):
                object.__setattr__(new, name, rebuild(part))  # a dataclass may be frozen
        return made[id(value)]

    return rebuild(data)


def _shallow_copy(value: Any) -> Any:
    new = copy.copy(value)
    if isinstance(value, Mapping) and not isinstance(value, dict):
        for name, part in getattr(new, "__dict__", {}).items():
            if isinstance(part, dict):  # or writing to the copy would change the original
                vars(new)[name] = copy.copy(part)
    return new


def is_on_xla(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.device.type == "xla"


def _is_on_host(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_cpu


def _as_leaf_like(moved: torch.Tensor, original: torch.Tensor) -> torch.Tensor:
    if isinstance(original, torch.nn.Parameter):
        return torch.nn.Parameter(moved, original.requires_grad)
    return moved.requires_grad_(original.requires_grad)


class DataWrapper:
    """A subclass says which tensors an upload takes, and what arrives in its place."""

    def get_tensors(self) -> list[torch.Tensor]:
        raise NotImplementedError(f"{type(self).__name__} does not define get_tensors().")

    def from_tensors(self, tensors: list[torch.Tensor]) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define from_tensors().")


def to_device(data: Any, device: torch.device) -> Any:
    """Uploads the CPU tensors. Each becomes a leaf, with the `requires_grad` that it had."""

    def upload(value: Any) -> Any:
        if isinstance(value, DataWrapper):
            return value.from_tensors(to_device(value.get_tensors(), device))
        if isinstance(value, PackedSequence):  # it knows that its batch sizes stay on the host
            return value.to(device)  # type: ignore[arg-type]
        return _as_leaf_like(value.detach().to(device), value)

    def is_wanted(value: Any) -> bool:
        return _is_on_host(value) or isinstance(value, DataWrapper | PackedSequence)

    return replace(data, is_wanted, upload)


def to_host(data: Any) -> Any:
    """Downloads the xla tensors. Those that share a storage, such as tied weights, still do."""
    users = Counter(_XLAC._xla_get_tensor_id(tensor) for tensor in find(data, is_on_xla))
    storages: dict[int, torch.UntypedStorage] = {}

    def download(tensor: torch.Tensor) -> torch.Tensor:
        key, source = _XLAC._xla_get_tensor_id(tensor), tensor.detach()
        if users[key] == 1 or tensor.is_conj() or tensor.is_neg():
            return _as_leaf_like(source.cpu(), tensor)
        if key not in storages:
            storages[key] = source.untyped_storage().cpu()
        place = tensor.storage_offset(), tensor.size(), tensor.stride()
        view = torch.empty(0, dtype=tensor.dtype, device="cpu").set_(storages[key], *place)
        return _as_leaf_like(view, tensor)

    return replace(data, is_on_xla, download)


def apply_sharding(data: Any, sharding: Any) -> None:
    """`sharding` has `apply(tensor)`, or is a dict of such with keys of the dict `data`."""
    if isinstance(sharding, Mapping):
        if not isinstance(data, Mapping):
            raise TypeError(f"input_sharding is a dict, but the batch is a {type(data).__name__}.")
        if missing := [key for key in sharding if key not in data]:
            raise KeyError(f"input_sharding names {missing}, which the batch does not have.")
        for key, part in sharding.items():
            apply_sharding(data[key], part)
    elif sharding is not None:
        for tensor in find(data, is_on_xla):
            sharding.apply(tensor)
