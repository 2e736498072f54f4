"""Writes docs/coverage.md from the registry of lowerings."""

import itertools
import textwrap
from pathlib import Path

from torch_xla import _XLAC

PAGE = Path(__file__).resolve().parent.parent / "docs/coverage.md"

INTRODUCTION = """\
# Lowered operators

`python tools/coverage_page.py` writes this page from the registry.

Every operator on dense tensors runs on `xla`. These {count} overloads become StableHLO, and so do
their in-place and `out=` forms and the composite operators that PyTorch builds from them. Any other
runs PyTorch's CPU kernel, and `met.executed_fallback_ops()` names it.
"""


def page() -> str:
    overloads = _XLAC._lowered_ops()
    names = sorted({name.split(".")[0] for name in overloads}, key=lambda n: (n.lstrip("_"), n))
    sections = [INTRODUCTION.format(count=len(overloads))]
    for _, group in itertools.groupby(names, lambda name: name.lstrip("_")[0]):
        sections.append(textwrap.fill(", ".join(f"`{name}`" for name in group), 100) + "\n")
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page())
