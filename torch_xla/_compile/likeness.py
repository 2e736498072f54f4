"""Whether the first of some layers can stand for all, given each one's parameters and buffers.

Attributes may differ, as a layer's number often does, for as long as the code does not use them.
"""

import contextlib
import functools
import inspect
import threading
import types
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from typing import Any

import torch
from torch import nn

from torch_xla._compat import private
from torch_xla._compile.capture import NotCapturable

_REGISTRIES = {"_parameters", "_buffers", "_modules"}
_DEEPEST = 16
_ABSENT = object()
_changing_classes = threading.RLock()


class _Plain:
    """An instance is as large as any that has no slots and no state in C."""


def _parts(value: Any) -> list[Any] | None:
    """All that decides how `value` behaves, if it is a container, a function or a plain object."""
    if isinstance(value, list | tuple):
        return [*value, *getattr(value, "__dict__", {}).items()]
    if isinstance(value, dict):
        return [*value.items(), *getattr(value, "__dict__", {}).items()]
    has_only_attributes = type(value).__basicsize__ == _Plain.__basicsize__
    if isinstance(value, types.SimpleNamespace) or (
        has_only_attributes and hasattr(value, "__dict__") and type(value).__itemsize__ == 0
    ):
        return [vars(value)]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, types.FunctionType):
        with contextlib.suppress(ValueError):  # an empty cell
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            code = value.__code__, id(value.__globals__)
            return [code, cells, value.__defaults__, value.__kwdefaults__]
    return None


def are_alike(ours: Any, theirs: Any, twins: dict[int, nn.Module], depth: int = 0) -> bool:
    """`twins` has, by the id of each module of the first layer, its counterpart in the other."""
    if id(ours) in twins:
        return twins[id(ours)] is theirs
    if type(ours) is not type(theirs) or depth == _DEEPEST:
        return ours is theirs
    if ours is theirs or (type(ours) in (dict, OrderedDict, set) and not ours and not theirs):
        return True
    first, second = _parts(ours), _parts(theirs)
    if first is not None and second is not None:
        return len(first) == len(second) and all(
            are_alike(a, b, twins, depth + 1) for a, b in zip(first, second, strict=True)
        )
    is_value = isinstance(ours, Hashable | set) and not isinstance(ours, torch.Tensor)
    return is_value and (ours == theirs) is True and repr(ours) == repr(theirs)  # as 0.0 == -0.0


def _differences(layers: list[nn.Module]) -> dict[nn.Module, tuple[str, set[str]]]:
    """For modules of the first layer: the path, and the attributes that another has otherwise."""
    first = dict(layers[0].named_modules(remove_duplicate=False))
    found: dict[nn.Module, tuple[str, set[str]]] = {}
    for layer in layers[1:]:
        other = dict(layer.named_modules(remove_duplicate=False))
        if list(other) != list(first):
            raise NotCapturable("has other modules in one layer than in another")
        twins = {id(first[path]): twin for path, twin in other.items()}
        for path, module in first.items():
            twin = other[path]
            if type(twin) is not type(module) or twins[id(module)] is not twin:
                raise NotCapturable(f"differs between the layers in `{path or 'self'}`")
            ours, theirs = vars(module), vars(twin)
            names = ours.keys() ^ theirs.keys()
            names |= {
                name
                for name in (ours.keys() & theirs.keys()) - _REGISTRIES
                if not are_alike(ours[name], theirs[name], twins)
            }
            if names:
                found.setdefault(module, (path, set()))[1].update(names)
    return found


class _Tripwire:
    """A class attribute that notices when `module`, which lacks its own, is asked for it.

    For other instances it changes nothing.
    """

    def __init__(self, module: nn.Module, path: str, name: str) -> None:
        self._module, self._name = module, name
        self._usual = inspect.getattr_static(type(module), name, _ABSENT)
        self._label = f"{path}.{name}".removeprefix(".")
        self.is_tripped = inspect.isdatadescriptor(self._usual)  # which it cannot stand in for

    def __get__(self, instance: object, owner: type) -> Any:
        if instance is self._module:
            self.is_tripped = True
            self.check()
        if self._usual is _ABSENT:
            raise AttributeError(self._name)
        bind = getattr(type(self._usual), "__get__", None)
        return self._usual if bind is None else bind(self._usual, instance, owner)

    def check(self) -> None:
        if self.is_tripped:
            raise NotCapturable(f"uses `{self._label}`, in which the layers differ")


@contextlib.contextmanager
def _hiding(module: nn.Module, path: str, name: str) -> Iterator[None]:
    owner, wire = type(module), _Tripwire(module, path, name)
    wire.check()
    of_class, own = vars(owner).get(name, _ABSENT), vars(module).pop(name, _ABSENT)
    setattr(owner, name, wire)
    try:
        yield
    except KeyError as error:  # from `vars(module)`
        if error.args != (name,):
            raise
        wire.is_tripped = True
    finally:
        if of_class is _ABSENT:
            delattr(owner, name)
        else:
            setattr(owner, name, of_class)
        if own is not _ABSENT:
            vars(module)[name] = own
    wire.check()  # even if the layer has caught the error


@contextlib.contextmanager
def first_standing_for_all(layers: list[nn.Module]) -> Iterator[None]:
    """Raises NotCapturable if the block uses something of the first layer that another lacks."""
    if private.has_global_module_hooks():
        raise NotCapturable("is watched by a hook for all modules")
    with _changing_classes, contextlib.ExitStack() as stack:
        for module, (path, names) in _differences(layers).items():
            for name in sorted(names):
                stack.enter_context(_hiding(module, path, name))
        yield
