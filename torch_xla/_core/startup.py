"""What importing the package sets up. None of it starts the PJRT client."""

import threading
from pathlib import Path

import torch

from torch_xla import _XLAC, _frameworks
from torch_xla._compat import patches
from torch_xla._compile import control_flow
from torch_xla._core import dense_gradients, saving, shutdown, unsupported, updates
from torch_xla._distributed import spmd
from torch_xla.debug import metrics
from torch_xla.experimental import plugins


def install() -> None:
    library_folders = [f"{Path(torch.__file__).parent}/", f"{Path(__file__).parents[1]}/"]
    choose_plugin = saving.watching_files(plugins._choose)
    _XLAC._embed(choose_plugin, library_folders, threading.main_thread().ident or 0)
    _XLAC._xla_metrics_report = metrics.metrics_report
    _XLAC._get_xla_sharding_spec = spmd.sharding_spec
    patches.apply()
    control_flow.install()
    dense_gradients.install()
    _frameworks.install()
    saving.install()
    unsupported.install()
    updates.install()
    shutdown.install()
