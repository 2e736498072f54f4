"""Noticing that a loop's body changes Python's objects, so that one trace cannot stand for all."""

import contextlib
import dis
import functools
import operator
import random
import sys
import types
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from torch_xla._compat import private
from torch_xla._compile.capture import NotCapturable

_MOST_OBJECTS = 20_000  # the nearest ones; a body may be able to reach a whole data set
_MOST_ITEMS = 1_000  # that are followed in one container
_FOUNDATIONS = {*sys.stdlib_module_names, "numpy", "torch", "torch_xla"}
_CONCURRENCY = {"_queue", "_thread", "concurrent", "multiprocessing", "queue", "threading"}
_LEAVES = (torch.Tensor, str, bytes, int, float, types.NoneType, types.ModuleType)
_ABSENT = object()


def _package(definition: Any) -> str:
    return str(definition.__module__).partition(".")[0]


def _is_users(definition: Any) -> bool:
    """The variables of installed libraries are caches and registries, which must be left alone."""
    file = getattr(sys.modules.get(definition.__module__), "__file__", None) or ""
    return _package(definition) not in _FOUNDATIONS and "-packages/" not in file


def _has_watchable_attributes(value: Any) -> bool:
    """Undoing what another thread did to an object would lose its work."""
    if isinstance(value, torch.nn.Module | types.SimpleNamespace):
        return True
    return _package(type(value)) not in _FOUNDATIONS and not any(
        _package(type(part)) in _CONCURRENCY for part in getattr(value, "__dict__", {}).values()
    )


def _are_identical(first: list[Any], second: list[Any]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))


@dataclass
class _Place:
    """Something that can change, and what it held."""

    held: Any
    is_unchanged: Callable[[Any], bool]
    restore: Callable[[Any], object]


def _container(container: Any) -> _Place:
    def flat(items: Any) -> list[Any]:
        return [*items, *items.values()] if isinstance(items, dict) else list(items)

    def restore(items: list[Any]) -> None:
        container.clear()
        if isinstance(container, dict):
            for key, item in zip(items, items[len(items) // 2 :], strict=False):
                container[key] = item
        else:
            (container.update if isinstance(container, set) else container.extend)(items)

    return _Place(flat(container), lambda items: _are_identical(items, flat(container)), restore)


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


def _cell(cell: types.CellType) -> _Place:
    def restore(held: Any) -> None:
        if held is _ABSENT:
            del cell.cell_contents
        else:
            cell.cell_contents = held

    return _Place(_contents(cell), lambda held: held is _contents(cell), restore)


def _variable(scope: Any, name: str) -> _Place:
    """Of a module's or a class's own."""
    names = scope if isinstance(scope, dict) else vars(scope)
    assign = operator.setitem if scope is names else setattr
    return _Place(
        names[name],
        lambda held: held is names.get(name, _ABSENT),
        lambda held: assign(scope, name, held),
    )


def _state(get: Callable[[], Any], restore: Callable[[Any], object]) -> _Place:
    def comparable(state: Any) -> Any:
        if isinstance(state, dict):
            return [comparable(part) for part in state.values()]
        return state.tolist() if isinstance(state, np.ndarray | torch.Tensor) else state

    return _Place(get(), lambda held: comparable(held) == comparable(get()), restore)


def _generator(value: Any) -> _Place | None:
    if isinstance(value, torch.Generator) and value.device.type == "cpu":
        return _state(value.get_state, value.set_state)
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        return _state(value.getstate, value.setstate)
    if isinstance(value, np.random.RandomState):
        return _state(lambda: value.get_state(legacy=False), value.set_state)
    if isinstance(value, np.random.Generator):
        bits = value.bit_generator
        return _state(lambda: bits.state, functools.partial(setattr, bits, "state"))
    return None


@functools.lru_cache(4096)
def _globals_in(code: types.CodeType) -> frozenset[str]:
    own = (step.argval for step in dis.get_instructions(code) if step.opname.endswith("_GLOBAL"))
    inner = (_globals_in(part) for part in code.co_consts if isinstance(part, types.CodeType))
    return frozenset(own).union(*inner)


def _variables_of(function: types.FunctionType) -> list[_Place]:
    places = [_cell(cell) for cell in function.__closure__ or ()]
    if _is_users(function):
        scope = function.__globals__
        places += [
            _variable(scope, name) for name in _globals_in(function.__code__) if name in scope
        ]
        if any(isinstance(place.held, Iterator) for place in places):
            raise NotCapturable("uses an iterator from outside")  # which could not be put back
    return places


def _look_into(value: Any) -> tuple[list[_Place], list[Any]]:
    """The places in `value` itself, and the objects to look into next."""
    if isinstance(value, list | dict | set | deque):
        parts = chain(*islice(value.items(), _MOST_ITEMS)) if isinstance(value, dict) else value
        return [_container(value)], list(islice(parts, _MOST_ITEMS))
    if isinstance(value, tuple):
        return [], list(value[:_MOST_ITEMS])
    if isinstance(value, types.FunctionType):
        places = _variables_of(value)
        return places, [*(place.held for place in places), value.__defaults__, value.__kwdefaults__]
    if isinstance(value, types.MethodType):
        return [], [value.__func__, value.__self__]
    if isinstance(value, types.BuiltinMethodType | types.MethodWrapperType):
        return [], [value.__self__]
    if isinstance(value, staticmethod | classmethod | property):
        return [], [value.fget if isinstance(value, property) else value.__func__]
    if isinstance(value, functools.partial):
        return [], [value.func, value.args, value.keywords]
    if isinstance(value, type):
        names = [n for n in vars(value) if n == "__call__" or not n.startswith("__")]
        places = [_variable(value, name) for name in names] if _is_users(value) else []
        return places, [*(place.held for place in places), *value.__bases__]
    if generator := _generator(value):
        return [generator], []
    if _has_watchable_attributes(value):
        return [], [getattr(value, "__dict__", None), type(value)]
    return [], []


def _places_reached_from(roots: tuple[Any, ...], other_layers: Collection[int]) -> list[_Place]:
    places = [
        _state(random.getstate, random.setstate),
        _state(lambda: np.random.get_state(legacy=False), np.random.set_state),
    ]
    waiting = deque(roots)
    seen: dict[int, Any] = {}
    while waiting and len(seen) < _MOST_OBJECTS:
        value = waiting.popleft()
        if not isinstance(value, _LEAVES) and id(value) not in seen:
            if id(value) in other_layers:
                raise NotCapturable("can tell the layers apart, as it refers to other ones")
            seen[id(value)] = value
            found, parts = _look_into(value)
            places += found
            waiting += parts
    return places


class _LeavingTensorsAsTheyAre(TorchFunctionMode):
    """What these do to a tensor is not an op, and so would happen once."""

    _GRAD, _DATA = vars(private.TensorBase)["grad"], vars(private.TensorBase)["data"]
    _REFUSED = (
        *(torch.Tensor.backward, torch.autograd.backward, torch.Tensor.retain_grad),
        *(_GRAD.__get__, _GRAD.__set__, _DATA.__set__),
    )

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if not torch.compiler.is_dynamo_compiling() and func in self._REFUSED:
            raise NotCapturable("calls `backward`, uses a `grad` or assigns to a `data`")
        return func(*args, **(kwargs or {}))


@contextlib.contextmanager
def unchanged(*roots: Any, other_layers: Collection[int] = ()) -> Iterator[None]:
    """Raises NotCapturable if the block changes what the functions or modules `roots` can reach.

    Whenever NotCapturable leaves the block, the changes are undone, so the code can start anew.
    `other_layers` are the ids of modules that the code must not reach.
    """
    places = _places_reached_from(roots, other_layers)
    try:
        with _LeavingTensorsAsTheyAre():
            yield
        if not all(place.is_unchanged(place.held) for place in places):
            raise NotCapturable("changes a Python object or draws random numbers on the CPU")
    except NotCapturable:
        for place in places:
            if not place.is_unchanged(place.held):
                place.restore(place.held)
        raise
