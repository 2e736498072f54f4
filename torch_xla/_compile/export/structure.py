"""How a model's tensors are nested in its arguments and results, as JSON that names no class.

A structure is {"tensor": index}, {"value": constant}, {"tuple": [...]}, {"list": [...]} or
{"dict": [[key, structure], ...]}.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from torch_xla._compat.private import pytree

Structure = dict[str, Any]

_CONSTANTS = (bool, int, float, str, type(None))
_DEEPEST = 64


def _children(value: Any) -> Mapping[Any, Any] | Sequence[Any] | None:
    if isinstance(value, Mapping | list | tuple):
        return value
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if type(value) in pytree.SUPPORTED_NODES:
        return tuple(pytree.SUPPORTED_NODES[type(value)].flatten_fn(value)[0])
    return None


def describe(value: Any, tensors: list[torch.Tensor]) -> Structure:
    """Appends the tensors in `value` to `tensors`."""
    if isinstance(value, torch.Tensor):
        tensors.append(value)
        return {"tensor": len(tensors) - 1}
    if isinstance(value, _CONSTANTS):
        return {"value": value}
    children = _children(value)
    if isinstance(children, Mapping) and all(isinstance(key, _CONSTANTS) for key in children):
        return {"dict": [[key, describe(child, tensors)] for key, child in children.items()]}
    if isinstance(children, Sequence):
        kind = "list" if isinstance(value, list) else "tuple"
        return {kind: [describe(child, tensors) for child in children]}
    raise NotImplementedError(f"An exported model cannot take or return a {type(value).__name__}.")


def indices_in(structure: Any, depth: int = 0) -> list[int]:
    """Raises ValueError if it is no structure."""
    match structure if depth < _DEEPEST and isinstance(structure, dict) else None:
        case {"tensor": int(index), **rest} if not rest:
            return [index]
        case {"value": constant, **rest} if not rest and isinstance(constant, _CONSTANTS):
            return []
        case {"tuple": list(items), **rest} | {"list": list(items), **rest} if not rest:
            return [index for item in items for index in indices_in(item, depth + 1)]
        case {"dict": list(pairs), **rest} if not rest and all(map(_is_pair, pairs)):
            return [index for _, item in pairs for index in indices_in(item, depth + 1)]
    raise ValueError(f"the nesting of its tensors is malformed, or deeper than {_DEEPEST}")


def _is_pair(pair: Any) -> bool:
    return isinstance(pair, list) and len(pair) == 2 and isinstance(pair[0], _CONSTANTS)


def build(structure: Structure, tensors: Sequence[torch.Tensor]) -> Any:
    ((kind, contents),) = structure.items()
    if kind == "tensor":
        return tensors[contents]
    if kind == "value":
        return contents
    if kind == "dict":
        return {key: build(item, tensors) for key, item in contents}
    items = [build(item, tensors) for item in contents]
    return items if kind == "list" else tuple(items)


def collect(structure: Structure, value: Any, path: str) -> list[tuple[str, torch.Tensor]]:
    """The tensors in `value`, each with its path. Raises unless `value` has the structure."""
    ((kind, contents),) = structure.items()
    if kind == "tensor":
        if not isinstance(value, torch.Tensor):
            raise TypeError(
                f"The model was exported for a tensor as {path}, not a {type(value).__name__}."
            )
        return [(path, value)]
    if kind == "value":
        if not isinstance(value, _CONSTANTS) or value != contents:
            raise ValueError(f"The model was exported for {path} = {contents!r}, not {value!r}.")
        return []
    children = _children(value)
    expected = dict(contents if kind == "dict" else enumerate(contents))
    given = dict(enumerate(children)) if isinstance(children, Sequence) else children
    if given is None or given.keys() != expected.keys():
        what = f"the keys {list(expected)}" if kind == "dict" else f"{len(expected)} item(s)"
        raise TypeError(f"{path} has to have {what}, as when the model was exported.")
    return [
        found
        for key, item in expected.items()
        for found in collect(item, given[key], f"{path}[{key!r}]")
    ]
