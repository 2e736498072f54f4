"""Each minor version of PyTorch needs an extension module of its own."""

from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import torch

from torch_xla._compat.supported import minor_version

_BINARIES = Path(__file__).parent.parent / "_binaries"


def folder() -> str:
    """Where `_XLAC` is for the PyTorch that is installed."""
    wanted = minor_version(torch.__version__)
    built = sorted(file.parent.name for file in _BINARIES.glob(f"*/_XLAC{EXTENSION_SUFFIXES[0]}"))
    if wanted in built:
        return str(_BINARIES / wanted)
    if (_BINARIES.parents[1] / "CMakeLists.txt").exists():
        raise ImportError(
            f"{_BINARIES.parent} is a source folder that has not been built for this Python and "
            f"PyTorch {wanted}. To use an installed torch_xla, leave the clone or run `python -P`. "
            "To use this one, run `make build`."
        )
    raise ImportError(
        f"This torch_xla was built for PyTorch {', '.join(built)}, but PyTorch {torch.__version__} "
        "is installed. Install torch_xla again from its source, with "
        "`pip install --force-reinstall --no-deps --no-cache-dir`."
    )
