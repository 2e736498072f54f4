"""Writes docs/api.md: each public name of PyTorch/XLA, and whether it is supported."""

import importlib
from collections import defaultdict
from pathlib import Path

from torch_xla._core.names import NAMES
from torch_xla._core.unsupported import Unsupported

PAGE = Path(__file__).parent.parent / "docs" / "api.md"
INTRODUCTION = """\
# The names of PyTorch/XLA

Every function and class without a leading underscore in the public modules of PyTorch/XLA 2.9, and
a few older spellings: {supported} are supported and {unsupported} are not.

An unsupported name can be imported, because libraries do that whenever `torch_xla` is installed.
Using it raises `NotImplementedError` with the reason below. [Migration](migration.md) lists what
behaves differently.

`python tools/api_page.py` writes this page.

## Supported

| Module | Names |
|---|---|
"""


def page() -> str:
    supported: dict[str, list[str]] = defaultdict(list)
    unsupported: dict[tuple[str, str], list[str]] = defaultdict(list)
    for path, names in NAMES.items():
        module = importlib.import_module(f"torch_xla.{path}".rstrip("."))
        for name in names.split():
            found = getattr(module, name)
            if Unsupported in getattr(found, "__bases__", ()):
                unsupported[module.__name__, found.reason].append(f"`{name}`")
            else:
                supported[module.__name__].append(f"`{name}`")
    text = INTRODUCTION.format(
        supported=sum(map(len, supported.values())), unsupported=sum(map(len, unsupported.values()))
    )
    text += "".join(f"| `{where}` | {', '.join(names)} |\n" for where, names in supported.items())
    text += "\n## Not supported\n\n| Module | Names | Reason |\n|---|---|---|\n"
    for (where, reason), missing in unsupported.items():
        text += f"| `{where}` | {', '.join(missing)} | {reason} |\n"
    return text


if __name__ == "__main__":
    PAGE.write_text(page())
