"""Wrapping other packages' functions for want of a hook. A wrapper leaves other devices alone."""

import functools
from collections.abc import Callable
from typing import Any

from torch_xla._compat.dynamo import skip_frames_of

Function = Callable[..., Any]

originals: dict[str, Function] = {}  # PyTorch's; a test knows the signature of each


def remember(owner: Any, name: str) -> None:
    home = owner.__module__ if isinstance(owner, type) else owner.__name__
    if home.partition(".")[0] == "torch":
        originals.setdefault(f"{owner.__name__}.{name}", getattr(owner, name))


def wrap(name: str, wrapper: Function, *owners: Any, is_checked: bool = True) -> None:
    """Replaces `name` in each owner by `wrapper`, which gets the original as its first argument.

    A wrapper that only passes the arguments on need not have the signature checked.
    """
    original = getattr(owners[0], name)
    if is_checked:
        remember(owners[0], name)

    @functools.wraps(original, updated=() if isinstance(original, type) else ("__dict__",))
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    for function in (wrapped, getattr(wrapper, "func", wrapper)):
        skip_frames_of(function, and_callees=False)
    for owner in owners:
        setattr(owner, name, wrapped)


def wraps(owner: Any, name: str) -> Callable[[Function], Function]:
    """`wrap` as a decorator."""

    def replace(wrapper: Function) -> Function:
        wrap(name, wrapper, owner)
        wrapped: Function = getattr(owner, name)
        return wrapped

    return replace
