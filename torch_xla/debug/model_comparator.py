"""Finding where two runs of a model part: each saves its tensors, and the folders are compared."""

import os
from collections import Counter
from pathlib import Path

import torch

from torch_xla._distributed import collectives as _collectives

_Path = str | os.PathLike[str]

_folder: _Path | None = None
_counts: Counter[Path] = Counter()


def configure(save_dir: _Path | None) -> None:
    """Starts a run. Without a folder, here or in `MODELCMP_SAVEDIR`, `save` writes nothing."""
    global _folder
    _folder = save_dir
    _counts.clear()


def save(name: str | None, tensor: torch.Tensor, step: int | None = None) -> torch.Tensor:
    """Returns `tensor`, which the master writes to `[step-<step>/]<name>.<count>`."""
    if folder := _folder or os.environ.get("MODELCMP_SAVEDIR"):
        values = tensor.detach().cpu()  # on every replica, as it may take a collective
        if _collectives.is_master_ordinal():
            stem = Path(folder, "" if step is None else f"step-{step}", name or "unnamed")
            stem.parent.mkdir(parents=True, exist_ok=True)
            torch.save(values, f"{stem}.{_counts[stem]}")
            _counts[stem] += 1
    return tensor


def compare_tensors(
    tensor1: torch.Tensor,
    tensor2: torch.Tensor,
    rtol: float = 1e-05,
    atol: float = 1e-08,
    max_diffs: int = 25,
) -> str:
    """A line for each of the largest differences, so '' if the tensors agree."""
    if tensor1.shape != tensor2.shape:
        return f"The sizes are {list(tensor1.shape)} and {list(tensor2.shape)}.\n"
    wide = torch.promote_types(torch.promote_types(tensor1.dtype, tensor2.dtype), torch.float64)
    a, b = (tensor.detach().cpu().to(wide) for tensor in (tensor1, tensor2))
    differs = ~torch.isclose(a, b, rtol, atol, equal_nan=True)
    largest = (a - b)[differs].abs().argsort(descending=True)[:max_diffs]
    lines = [
        f"{place}: {a[tuple(place)].item()} against {b[tuple(place)].item()}\n"
        for place in differs.nonzero()[largest].tolist()
    ]
    left_out = int(differs.sum()) - len(lines)
    return "".join(lines) + (f"{left_out} more elements differ.\n" if left_out else "")


def tensor_file_compare(
    path1: _Path, path2: _Path, rtol: float = 1e-05, atol: float = 1e-08, max_diffs: int = 25
) -> str:
    report = compare_tensors(torch.load(path1), torch.load(path2), rtol, atol, max_diffs)
    return report and f"{path1} differs from {path2}:\n{report}"


def _files_in(folder: _Path) -> set[Path]:
    if not os.path.isdir(folder):
        raise FileNotFoundError(f"There is no folder {folder}.")
    return {path.relative_to(folder) for path in Path(folder).rglob("*") if path.is_file()}


def compare(
    save_dir1: _Path,
    save_dir2: _Path,
    rtol: float = 1e-05,
    atol: float = 1e-08,
    max_diffs: int = 25,
) -> str:
    """What differs between two runs, so '' if nothing does."""
    first, second = _files_in(save_dir1), _files_in(save_dir2)
    reports = [f"Only one run has saved {name}.\n" for name in sorted(first ^ second)]
    for name in sorted(first & second):
        paths = Path(save_dir1, name), Path(save_dir2, name)
        reports.append(tensor_file_compare(*paths, rtol, atol, max_diffs))
    return "".join(reports)
