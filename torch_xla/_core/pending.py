"""Finishing a thread's recorded work, before something outside the device that it must precede."""

from torch_xla import _XLAC
from torch_xla._compat import saving as compat


def can_wait() -> bool:
    if _XLAC._is_forked() or _XLAC._is_capturing() or compat.is_inside_an_op():
        return False
    is_full_graph = _XLAC._exchange_full_graph(False)
    _XLAC._exchange_full_graph(is_full_graph)
    return not is_full_graph


def finish() -> None:
    """Does nothing where the graph must not be cut."""
    if _XLAC._started() and can_wait():
        for index in range(_XLAC._device_count()):
            _XLAC._sync(index, True, False)
