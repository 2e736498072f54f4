"""Wrapping the functions of other packages."""

import functools
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


def wraps(owner: object, name: str) -> Callable[[Function], Function]:
    """Puts the decorated function in the place of `name`. Its first argument is the original."""

    def replace(wrapper: Function) -> Function:
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        setattr(owner, name, wrapped)
        return wrapped

    return replace
