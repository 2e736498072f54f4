"""The precision of float32 matrix products and convolutions on accelerators."""

from typing import Literal, get_args

from torch_xla import _XLAC
from torch_xla._core import devices as _devices

__all__ = ["get_mat_mul_precision", "set_mat_mul_precision"]

_Precision = Literal["default", "high", "highest"]
_LEVELS: tuple[_Precision, ...] = get_args(_Precision)


def set_mat_mul_precision(precision: _Precision) -> None:
    """`'highest'`, which holds at first, is float32. `'default'` is the hardware's fastest mode.

    What this thread has pending is launched first, at the precision under which it was recorded.
    """
    if precision not in _LEVELS:
        raise ValueError(f"The precision is {precision!r}, but has to be one of {_LEVELS}.")
    if _XLAC._started() and precision != get_mat_mul_precision():
        _XLAC._sync(_devices.index_of(None), False, False)
    _XLAC._set_product_precision(_LEVELS.index(precision))


def get_mat_mul_precision() -> _Precision:
    return _LEVELS[_XLAC._product_precision()]
