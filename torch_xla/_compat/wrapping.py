"""Wrapping functions of PyTorch for want of a hook. Each wrapper leaves other devices alone."""

import functools
from collections.abc import Callable
from typing import Any

from torch_xla._compat.dynamo import skip_frames_of

Function = Callable[..., Any]

originals: dict[str, Function] = {}  # a test knows the signature of each


def wrap(name: str, wrapper: Function, *owners: Any) -> None:
    """Replaces `name` in each owner by `wrapper`, which gets the original as its first argument."""
    original = originals[f"{owners[0].__name__}.{name}"] = getattr(owners[0], name)

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    for function in (wrapped, wrapper):
        skip_frames_of(function, and_callees=False)
    for owner in owners:
        setattr(owner, name, wrapped)
