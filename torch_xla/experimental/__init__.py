"""Features that PyTorch/XLA kept under this name. Here they are as stable as the rest."""

import contextlib
from collections.abc import Iterator

from torch_xla import _XLAC


def eager_mode(enable: bool) -> None:
    """Makes this thread run each op at once, outside `torch_xla.compile`."""
    _XLAC._exchange_eager(enable)


def is_eager_mode() -> bool:
    return _XLAC._is_eager()


@contextlib.contextmanager
def eager_mode_context(enable: bool) -> Iterator[None]:
    before = _XLAC._exchange_eager(enable)
    try:
        yield
    finally:
        _XLAC._exchange_eager(before)
