"""Checks that includes point down the list of folders."""

import re
from collections.abc import Iterator
from pathlib import Path

_LOWEST_FIRST = [
    *("base", "pjrt", "hlo", "passes", "cpu", "gpu", "lower", "ops"),
    *("trace", "compile", "run", "debug", "device", "python"),
]
# What is computed is the same on every target, so these may not look at how.
_BARRED = dict.fromkeys(("hlo", "lower", "ops"), ("pjrt", "passes", "cpu", "gpu")) | {
    "passes": ("pjrt",),
    "trace": ("passes", "cpu", "gpu", "ops"),
    "gpu": ("pjrt", "cpu"),
}
# Other libraries, each with the lowest folder that may see it.
_LIBRARIES = {"ATen": "trace", "c10": "trace", "torch": "trace", "pybind11": "python"}


def _allows(folder: str, included: str) -> bool:
    needed = _LIBRARIES.get(included, included)
    if needed not in _LOWEST_FIRST:
        return True
    is_below = _LOWEST_FIRST.index(needed) <= _LOWEST_FIRST.index(folder)
    return is_below and included not in _BARRED.get(folder, ())


def violations(source: Path) -> Iterator[str]:
    for file in sorted([*source.rglob("*.cpp"), *source.rglob("*.h")]):
        name = file.relative_to(source)
        folder = name.parts[0]
        if folder not in _LOWEST_FIRST:
            yield f"{name}: {folder}/ has no place among the folders"
            continue
        for included in re.findall(r'^#include ["<]([^/\n]+)/', file.read_text(), re.MULTILINE):
            if included == ".." or not _allows(folder, included):
                yield f"{name}: {folder}/ may not include {included}/"
