"""Acting on modules when they are imported, without importing them."""

import importlib.abc
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

_Action = Callable[[ModuleType], None]

_actions: defaultdict[str, list[_Action]] = defaultdict(list)
_provided: set[str] = set()


def after_import(name: str, action: _Action, *, or_empty: bool = False) -> None:
    """Calls `action` on the module once it is there. `or_empty` makes one if there is no file."""
    _actions[name].append(action)
    if or_empty:
        _provided.add(name)
    if name in sys.modules:
        spec = getattr(sys.modules[name], "__spec__", None)
        if spec is not None and getattr(spec, "_initializing", False):  # it is importing us
            spec.__class__ = _RunningSpec
            vars(spec).setdefault("_waiting_actions", []).append(action)
        else:
            action(sys.modules[name])
    if _Finder not in map(type, sys.meta_path):
        sys.meta_path.insert(0, _Finder())


class _RunningSpec(ModuleSpec):
    """That of a module which is still running. Python resets `_initializing` when it ends."""

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "_initializing" and not value:
            for action in vars(self).pop("_waiting_actions", []):
                if self.name in sys.modules:  # or it has failed
                    action(sys.modules[self.name])


class _Loader(importlib.abc.Loader):
    def __init__(self, loader: importlib.abc.Loader | None) -> None:
        self._loader = loader

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self._loader.create_module(spec) if self._loader else None

    def exec_module(self, module: ModuleType) -> None:
        if self._loader and module.__spec__:
            module.__loader__ = module.__spec__.loader = self._loader
            self._loader.exec_module(module)
        for action in _actions[module.__name__]:
            action(module)

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)  # `python -m` asks for the code


class _Finder(importlib.abc.MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _actions:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None:
            spec.loader = _Loader(spec.loader)
        elif name in _provided:
            is_package = any(other.startswith(f"{name}.") for other in _provided)
            spec = ModuleSpec(name, _Loader(None), is_package=is_package)
        return spec
