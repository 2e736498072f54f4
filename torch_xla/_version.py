"""The version, whose public part is that of the PyTorch which the extension is built against.

Importing this checks that the extension can be loaded.
"""

import importlib.util
import os

import torch

__version__ = "2.13.0+lazuli.1"

if torch.__version__.split("+")[0] != __version__.split("+")[0]:
    raise ImportError(
        f"torch_xla {__version__} was built for PyTorch {__version__.split('+')[0]}, "
        f"but PyTorch {torch.__version__} is installed."
    )
if importlib.util.find_spec("torch_xla._XLAC") is None:
    raise ImportError(
        f"{os.path.dirname(__file__)} is a source folder that has not been built for this Python. "
        "To use an installed torch_xla, leave the clone or run `python -P`. "
        "To use this one, run `make build`."
    )
