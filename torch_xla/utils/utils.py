"""The small helpers that scripts know as `xu`."""

import contextlib
import functools
import itertools
import os
import shutil
import socket
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from torch_xla import _XLAC
from torch_xla._core import nested as _nested
from torch_xla._core.nested import DataWrapper  # noqa: F401


class TmpFolder:
    """`name` is a new folder, which is removed with this object."""

    def __init__(self) -> None:
        self.name = tempfile.mkdtemp()
        weakref.finalize(self, shutil.rmtree, self.name, ignore_errors=True)


class SampleGenerator:
    """A stand-in for a loader, which gives `data` `sample_count` times."""

    def __init__(self, data: Any, sample_count: int) -> None:
        self._data, self._sample_count = data, sample_count
        self._rest = iter(self)

    def __len__(self) -> int:
        return self._sample_count

    def __iter__(self) -> Iterator[Any]:
        return itertools.repeat(self._data, self._sample_count)

    def __next__(self) -> Any:
        return next(self._rest)

    next = __next__


class FnDataGenerator:
    """A stand-in for a loader: `count` pairs of `x = gen_tensor(batch_size, *dims)`, `func(x)`."""

    def __init__(
        self,
        func: Callable[[Any], Any],
        batch_size: int,
        gen_tensor: Callable[..., Any],
        dims: Iterable[int] | None = None,
        count: int = 1,
    ) -> None:
        self._draw = functools.partial(gen_tensor, batch_size, *(dims or [1]))
        self._func, self._count = func, count

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        for _ in range(self._count):
            x = self._draw()
            yield x, self._func(x)


def getenv_as(name: str, type: Callable[[str], Any], defval: Any = None) -> Any:
    """An environment variable as `type`, or `defval` if it is not set."""
    if name not in os.environ:
        return defval
    return _XLAC._flag_setting(name, False) if type is bool else type(os.environ[name])


def check_env_flag(name: str, default: str = "") -> bool:
    return os.environ.get(name, default).lower() in ("1", "on", "true", "y", "yes")


def as_list(t: Any) -> list[Any] | tuple[Any, ...]:
    return t if isinstance(t, list | tuple) else [t]


def for_each_instance(
    value: Any, select_fn: Callable[[Any], bool], fn: Callable[[Any], object]
) -> None:
    """Calls `fn` once on each thing inside `value` that `select_fn` accepts."""
    for found in _nested.find(value, select_fn):
        fn(found)


def for_each_instance_rewrite(
    value: Any, select_fn: Callable[[Any], bool], fn: Callable[[Any], Any]
) -> Any:
    """`value` with `fn` of each thing that `select_fn` accepts. `value` itself is not changed."""
    return _nested.replace(value, select_fn, fn)


def eprint(*args: Any, **kwargs: Any) -> None:
    print(*args, file=sys.stderr, **kwargs)


def null_print(*args: Any, **kwargs: Any) -> None:
    """Prints nothing."""


def get_print_fn(debug: bool | None = None) -> Callable[..., None]:
    """`eprint` if `debug`, which defaults to the variable DEBUG, and else `null_print`."""
    return eprint if (check_env_flag("DEBUG") if debug is None else debug) else null_print


@contextlib.contextmanager
def TimedScope(msg: str = "", printfn: Callable[[str], object] | None = eprint) -> Iterator[None]:
    """Prints `msg` and how long the block took. None for `printfn` stands for `get_print_fn()`."""
    start = time.perf_counter()
    yield
    (printfn or get_print_fn())(f"{msg}{1e3 * (time.perf_counter() - start):.3f}ms")


def timed(
    fn: Callable[[], Any], msg: str = "", printfn: Callable[[str], object] | None = eprint
) -> Any:
    with TimedScope(msg, printfn):
        return fn()


def get_free_tcp_ports(n: int = 1) -> list[int]:
    """Distinct ports that were free on the loopback interface a moment ago."""
    with contextlib.ExitStack() as stack:
        listen = functools.partial(socket.create_server, ("127.0.0.1", 0))
        return [stack.enter_context(listen()).getsockname()[1] for _ in range(n)]


def parallel_work(num_workers: int, fn: Callable[..., Any], *args: Iterable[Any]) -> list[Any]:
    """`map(fn, *args)` on threads."""
    with ThreadPoolExecutor(num_workers) as pool:
        return list(pool.map(fn, *args))
