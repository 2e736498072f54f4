"""The folder that holds an exported model. docs/compile-and-export.md describes it."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import torch

from torch_xla._compile.export import artifacts, replacing
from torch_xla._compile.export.program import Program

FORMAT, VERSION = "lazuli-stablehlo", 2
MANIFEST, WEIGHTS, SUMS = "manifest.json", "weights.pt", "SHA256SUMS"
ARTIFACT, TEXT = "forward.mlirbc", "forward.mlir"

_FIELDS = ("args", "kwargs", "outputs", "writes", "keys", "checks")
_OPTIONAL = "shared_outputs"
_SUMMED = {1: (MANIFEST, TEXT, WEIGHTS), 2: (MANIFEST, ARTIFACT, TEXT, WEIGHTS)}  # by version
_FILES = (*_SUMMED[VERSION], SUMS)


def _sum_line(path: Path) -> bytes:
    with path.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.name}".encode()


def write_sums(folder: Path) -> None:
    present = [folder / name for name in _SUMMED[VERSION] if (folder / name).exists()]
    lines = [_sum_line(path) + b"\n" for path in present]
    (folder / SUMS).write_bytes(b"".join(lines))


def _check_ours(folder: Path) -> None:
    taken = [name for name in _FILES if os.path.lexists(replacing.current(folder, name))]
    try:
        if taken:
            own = (*_SUMMED[_read_manifest(folder)["version"]], SUMS)
            if taken := [name for name in taken if name not in own]:
                raise ValueError
    except _Newer:
        pass
    except ValueError:
        raise FileExistsError(
            f"{str(folder)!r} has a {taken[0]} that is no part of an exported model. "
            "Move it away, or save to another folder."
        ) from None


def write(program: Program, path: str | os.PathLike[str]) -> None:
    """Whatever happens, the folder holds either the earlier model or this one."""
    weights = {name: weight.cpu() for name, weight in program.weights.items()}
    manifest = {"format": FORMAT, "version": VERSION, "weights": list(weights)}
    manifest |= {field: getattr(program, field) for field in _FIELDS}
    manifest |= {_OPTIONAL: program.shared_outputs}
    folder, artifact = Path(path), program.artifact()
    folder.mkdir(parents=True, exist_ok=True)
    with replacing.files_of(folder, _FILES) as draft:
        _check_ours(folder)
        (draft / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")
        (draft / ARTIFACT).write_bytes(artifact)
        (draft / TEXT).write_text(artifacts.to_text(artifact), encoding="utf-8")
        torch.save(weights, draft / WEIGHTS)
        write_sums(draft)


class _Newer(ValueError):
    pass


def _file(folder: Path, name: str) -> Path:
    path = replacing.current(folder, name)
    if not path.is_file():
        raise ValueError(f"{name} is missing")
    return path


def _read_manifest(folder: Path) -> dict[str, Any]:
    contents = _file(folder, MANIFEST).read_bytes()
    try:
        manifest = json.loads(contents)
    except (ValueError, RecursionError):
        raise ValueError(f"{MANIFEST} is not JSON") from None
    match manifest:
        case {"format": str(name), "version": int(version)} if name == FORMAT and version > 0:
            if version > VERSION:
                raise _Newer(version)
            return dict(manifest)
    raise ValueError(f"{MANIFEST} does not name the format {FORMAT!r} and a version of it")


def _read_weights(folder: Path, names: Any) -> dict[str, torch.Tensor]:
    try:
        weights = torch.load(_file(folder, WEIGHTS), map_location="cpu", weights_only=True)
    except (OSError, MemoryError):
        raise
    except Exception as error:  # its reader raises many kinds
        raise ValueError(f"{WEIGHTS} cannot be read") from error
    is_dict = isinstance(weights, dict) and list(weights) == names
    if not is_dict or not all(map(_is_dense, weights.values())):
        raise ValueError(f"{WEIGHTS} does not hold the tensors that {MANIFEST} lists")
    return dict(weights)


def _is_dense(weight: object) -> bool:
    return (
        type(weight) is torch.Tensor
        and weight.is_cpu
        and weight.layout == torch.strided
        and not weight.is_nested
    )


def _read(folder: Path) -> Program:
    manifest = _read_manifest(folder)  # first, as a newer format may have other files
    sums = _file(folder, SUMS).read_bytes().splitlines()
    for name in _SUMMED[manifest["version"]]:
        if _sum_line(_file(folder, name)) not in sums:
            raise ValueError(f"{name} does not match its checksum in {SUMS}")
    code: bytes | str
    if manifest["version"] == 1:
        code = _file(folder, TEXT).read_text(encoding="utf-8", errors="replace")
    else:
        code = _file(folder, ARTIFACT).read_bytes()
    weights = _read_weights(folder, manifest.get("weights"))
    for field in _FIELDS:
        if field not in manifest:
            raise ValueError(f"{MANIFEST} lacks {field!r}")
    fields = {field: manifest[field] for field in (*_FIELDS, _OPTIONAL) if field in manifest}
    return Program(code, weights, **fields)


def read(path: str | os.PathLike[str]) -> Program:
    folder = Path(path)
    if not folder.is_dir():
        raise FileNotFoundError(f"There is no folder {str(folder)!r} with an exported model.")
    try:
        with replacing.reading(folder):
            return _read(folder)
    except _Newer as newer:
        raise ValueError(
            f"The exported model in {str(folder)!r} has version {newer} of the format, and this "
            f"torch_xla reads up to version {VERSION}. Load it with a newer one."
        ) from None
    except ValueError as error:
        raise ValueError(
            f"The exported model in {str(folder)!r} is damaged: {error}."
        ) from error.__cause__
