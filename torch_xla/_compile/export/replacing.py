"""Replacing several files of a folder as one, and leaving its other contents alone.

The new files are written to a subfolder. Renaming that commits them, and they are then moved into
place. Readers look there first, so a writer may be killed at any point.
"""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

_DRAFT, _COMMITTED = ".lazuli-draft", ".lazuli-committed"


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _flush(path: Path) -> None:
    with _opened(path) as descriptor:
        os.fsync(descriptor)


@contextlib.contextmanager
def _locked(folder: Path, kind: int) -> Iterator[None]:
    """On the folder itself, as a reader may not be allowed to make a lock file."""
    with _opened(folder) as descriptor:
        fcntl.flock(descriptor, kind)
        try:
            yield
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # a forked child may hold it open


def reading(folder: Path) -> contextlib.AbstractContextManager[None]:
    return _locked(folder, fcntl.LOCK_SH)


def current(folder: Path, name: str) -> Path:
    committed = folder / _COMMITTED / name
    return committed if committed.exists() else folder / name


def _move_into_place(folder: Path, names: Sequence[str]) -> None:
    if (folder / _COMMITTED).is_dir():
        for name in names:
            current(folder, name).replace(folder / name)
        _flush(folder)
        (folder / _COMMITTED).rmdir()


def _discard(draft: Path, names: Sequence[str]) -> None:
    if draft.is_dir():
        for name in names:
            (draft / name).unlink(missing_ok=True)
        draft.rmdir()


@contextlib.contextmanager
def files_of(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """Gives the folder to write all of `names` to. If the block raises, nothing is replaced."""
    draft = folder / _DRAFT
    with _locked(folder, fcntl.LOCK_EX):
        _move_into_place(folder, names)  # both for an earlier writer that was killed
        _discard(draft, names)
        draft.mkdir()
        try:
            yield draft
            for name in names:
                _flush(draft / name)
                if (folder / name).is_file():
                    shutil.copymode(folder / name, draft / name)
            _flush(draft)
            draft.rename(folder / _COMMITTED)
        finally:
            _discard(draft, names)
        _flush(folder)
        _move_into_place(folder, names)
