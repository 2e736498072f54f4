"""Compiling before the first request, and never during one."""

import enum
import functools
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar

from torch_xla import _XLAC
from torch_xla._core import steps

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class _Compiles(enum.IntEnum):
    """As in the core."""

    NOW = 1
    NEVER = 2


def _call(when: _Compiles, function: Callable[[], _Result]) -> _Result:
    before = _XLAC._exchange_compiles(when)
    try:
        steps.sync()
        result = function()
        steps.sync()
        return result
    finally:
        _XLAC._exchange_compiles(before)


def prepare(
    function: Callable[_Parameters, _Result], examples: Iterable[Any]
) -> Callable[_Parameters, _Result]:
    """Calls `function` on the examples, twice each, and compiles whatever gains by that.

    The result is the same function, but it never waits for the compiler, on any thread. An example
    is a tuple of arguments, or else the one argument.
    """
    calls = [each if isinstance(each, tuple) else (each,) for each in examples]
    steps.sync()
    for arguments in calls * 2:  # the first call may set something up
        _call(_Compiles.NOW, functools.partial(function, *arguments))

    @functools.wraps(function, updated=())
    def prepared(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        return _call(_Compiles.NEVER, functools.partial(function, *args, **kwargs))

    return prepared
