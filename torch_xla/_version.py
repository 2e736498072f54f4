"""The version, whose public part is that of the PyTorch which the extension is built against."""

import torch

__version__ = "2.13.0+lazuli.1"

if torch.__version__.split("+")[0] != __version__.split("+")[0]:
    raise ImportError(
        f"torch_xla {__version__} was built for PyTorch {__version__.split('+')[0]}, "
        f"but PyTorch {torch.__version__} is installed."
    )
