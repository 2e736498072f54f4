"""The folders of a manager's checkpoints. Nothing is removed or replaced that no manager wrote.

A checkpoint is written to a draft folder and then moved into place. Its metadata records the name
of that draft, which is how a manager knows its own.
"""

import contextlib
import os
import re
import shutil
import uuid
from pathlib import Path
from typing import Any

from torch.distributed import checkpoint as dcp

from torch_xla._compat import saving

_METADATA = ".metadata"
_DRAFT = re.compile(r"\.partial-(?P<step>\d+)-(?P<token>[0-9a-f]{32})")
_DATA_FILE = re.compile(r"[0-9a-f]{32}__\d+_\d+\.distcp")

_drafts_in_use: set[str] = set()


def _flush(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _own_files(folder: Path, step: int) -> set[str] | None:
    """The data files of the checkpoint, if a manager saved it as this step."""
    if folder.is_symlink() or folder.name not in (str(step), f".replaced-{step}"):
        return None
    try:
        metadata: Any = dcp.FileSystemReader(folder).read_metadata()
        draft = Path(metadata.storage_meta.checkpoint_id).name
        files = saving.data_files(metadata) & set(os.listdir(folder))
    except Exception:  # whatever a stranger's file makes of unpickling
        return None
    match = _DRAFT.fullmatch(draft)
    return files if draft == ".partial" or (match and int(match["step"]) == step) else None


class Writer(dcp.FileSystemWriter):
    """Its files have names of their own, so they can lie beside those that they replace."""

    def prepare_global_plan(self, plans: list[dcp.SavePlan]) -> list[dcp.SavePlan]:
        token = Path(self.path).name.rpartition("-")[2]
        return [saving.with_prefix(plan, token) for plan in super().prepare_global_plan(plans)]

    def write_data(self, plan: dcp.SavePlan, planner: dcp.SavePlanner) -> Any:
        results = super().write_data(plan, planner)
        if len(results.wait()) != len(plan.items):  # PyTorch only prints the errors of its threads
            raise OSError(f"A thread has failed to write its part of {self.path}.")
        return results


class Folders:
    def __init__(self, base: Path) -> None:
        self._base = base

    def saved(self) -> dict[int, Path]:
        """`.replaced-<step>` is what the first release left if it died while replacing a step."""
        found = {}
        for prefix in (".replaced-", ""):
            names = (path.name.removeprefix(prefix) for path in self._base.glob(prefix + "[0-9]*"))
            for name in sorted(filter(str.isdecimal, names), key=len, reverse=True):
                if (self._base / (prefix + name) / _METADATA).is_file():
                    found[int(name)] = self._base / (prefix + name)
        return found

    def begin(self, step: int) -> Path:
        """Makes a draft, once it is known that the step's place is free or a manager's."""
        self._replaceable_files(step)
        self._base.mkdir(parents=True, exist_ok=True)
        for folder in self._base.glob(".partial-*"):
            if _DRAFT.fullmatch(folder.name) and folder.name not in _drafts_in_use:
                self.discard(folder)  # its process has died
        draft = self._new_draft(step)
        _drafts_in_use.add(draft.name)
        draft.mkdir()
        return draft

    def discard(self, draft: Path) -> None:
        """Renames it first, so that whoever might still write there cannot commit half of it."""
        _drafts_in_use.discard(draft.name)
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(draft.rename(self._new_draft(0)), ignore_errors=True)

    def commit(self, draft: Path, step: int) -> None:
        final, old = self._base / str(step), self._replaceable_files(step)
        files = saving.data_files(dcp.FileSystemReader(draft).read_metadata())
        if missing := files - set(os.listdir(draft)):
            raise FileNotFoundError(
                f"{draft} lacks {min(missing)}. All processes have to see the same folder."
            )
        _flush(draft)
        if not final.exists():
            draft.rename(final)
            return _flush(self._base)
        for name in files:
            (draft / name).rename(final / name)
        _flush(final)
        (draft / _METADATA).replace(final / _METADATA)
        _flush(final)
        _remove_data(final, old, but=files)

    def prune(self, latest: int, most: int) -> None:
        """Keeps the `most` that were saved last, or all for 0."""
        if not most:
            return
        others = [(step, folder) for step, folder in sorted(self.saved().items()) if step != latest]
        others.sort(key=lambda other: (other[1] / _METADATA).stat().st_mtime_ns)
        own = [(folder, _own_files(folder, step)) for step, folder in reversed(others)]
        for folder, files in [(f, files) for f, files in own if files is not None][most - 1 :]:
            (folder / _METADATA).unlink()  # first, so that half of it is never taken for the whole
            _remove_data(folder, files, but=set())
            if not any(folder.iterdir()):
                folder.rmdir()

    def _new_draft(self, step: int) -> Path:
        return self._base / f".partial-{step}-{uuid.uuid4().hex}"

    def _replaceable_files(self, step: int) -> set[str]:
        final = self._base / str(step)
        is_plain_folder = final.is_dir() and not final.is_symlink()
        if not os.path.lexists(final / _METADATA if is_plain_folder else final):
            return set()
        if (files := _own_files(final, step)) is None:
            raise FileExistsError(
                f"{final} was not saved there by a CheckpointManager, so it is not replaced. "
                "Move it away, or save to another path."
            )
        return files


def _remove_data(folder: Path, files: set[str], but: set[str]) -> None:
    """Also those of a save that was cut short."""
    for path in folder.iterdir():
        if (path.name in files or _DATA_FILE.fullmatch(path.name)) and path.name not in but:
            path.unlink()
