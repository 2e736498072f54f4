"""The folder that holds an exported model. docs/compile-and-export.md describes it."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import torch

from torch_xla._export.program import Program

FORMAT, VERSION = "lazuli-stablehlo", 1
MANIFEST, STABLEHLO, WEIGHTS, SUMS = "manifest.json", "forward.mlir", "weights.pt", "SHA256SUMS"

_FIELDS = ("args", "kwargs", "outputs", "writes", "keys", "checks")


def _sum_line(path: Path) -> bytes:
    with path.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.name}".encode()


def write_sums(folder: Path) -> None:
    lines = [_sum_line(folder / name) + b"\n" for name in (MANIFEST, STABLEHLO, WEIGHTS)]
    (folder / SUMS).write_bytes(b"".join(lines))


def write(program: Program, path: str | os.PathLike[str]) -> None:
    """The sums come last, so a folder whose writing was cut short is refused."""
    weights = {name: weight.cpu() for name, weight in program.weights.items()}
    manifest = {"format": FORMAT, "version": VERSION, "weights": list(weights)}
    manifest |= {field: getattr(program, field) for field in _FIELDS}
    folder = Path(path)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")
    (folder / STABLEHLO).write_text(program.text, encoding="utf-8")
    torch.save(weights, folder / WEIGHTS)
    write_sums(folder)


class _Newer(ValueError):
    pass


def _file(folder: Path, name: str) -> Path:
    if not (folder / name).is_file():
        raise ValueError(f"{name} is missing")
    return folder / name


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
        weights = torch.load(folder / WEIGHTS, map_location="cpu", weights_only=True)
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
    for name in (MANIFEST, STABLEHLO, WEIGHTS):
        if _sum_line(_file(folder, name)) not in sums:
            raise ValueError(f"{name} does not match its checksum in {SUMS}")
    text = (folder / STABLEHLO).read_text(encoding="utf-8", errors="replace")
    weights = _read_weights(folder, manifest.get("weights"))
    for field in _FIELDS:
        if field not in manifest:
            raise ValueError(f"{MANIFEST} lacks {field!r}")
    return Program(text, weights, **{field: manifest[field] for field in _FIELDS})


def read(path: str | os.PathLike[str]) -> Program:
    folder = Path(path)
    if not folder.is_dir():
        raise FileNotFoundError(f"There is no folder {str(folder)!r} with an exported model.")
    try:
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
