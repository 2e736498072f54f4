"""Telling the user's own code from that of installed libraries."""

import enum
import functools
import sys
import sysconfig
from pathlib import Path

import torch


class Owner(enum.IntEnum):
    USER = 0
    LIBRARY = 1
    PYTORCH = 2  # or torch_xla, or Python itself


_FOUNDATIONS = f"{Path(torch.__file__).parent}/", f"{Path(__file__).parents[1]}/", "<frozen "
_STANDARD_LIBRARY = f"{sysconfig.get_path('stdlib')}/"
_claimed: list[str] = []


@functools.cache
def owner_of(file: str) -> Owner:
    if file.startswith(tuple(_claimed)):
        return Owner.USER
    if file.startswith(_FOUNDATIONS):
        return Owner.PYTORCH
    if "/site-packages/" in file or "/dist-packages/" in file:
        return Owner.LIBRARY
    return Owner.PYTORCH if file.startswith(_STANDARD_LIBRARY) else Owner.USER


def claim(prefix: str) -> None:
    """Counts the files whose path starts so as the user's, even if they are installed."""
    _claimed.append(prefix)
    owner_of.cache_clear()


def is_called_by_user(depth: int = 2) -> bool:
    """Of the caller's caller. The default depth is for the wrappers that `wrap` installs."""
    if torch.compiler.is_compiling():
        return False
    return owner_of(sys._getframe(depth + 1).f_code.co_filename) is Owner.USER
