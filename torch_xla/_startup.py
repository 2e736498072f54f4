"""What importing the package sets up. None of it starts the PJRT client."""

import os
import threading

import torch

from torch_xla import (
    _XLAC,
    _control_flow,
    _dense_gradients,
    _exit,
    _frameworks,
    _saving,
    _spmd,
    _unsupported,
    _updates,
)
from torch_xla._compat import patches
from torch_xla.debug import metrics
from torch_xla.experimental import plugins


def install() -> None:
    library_folders = [os.path.dirname(file) + os.sep for file in (torch.__file__, __file__)]
    choose_plugin = _saving.watching_files(plugins._choose)
    _XLAC._embed(choose_plugin, library_folders, threading.main_thread().ident or 0)
    _XLAC._xla_metrics_report = metrics.metrics_report
    _XLAC._get_xla_sharding_spec = _spmd.sharding_spec
    patches.apply()
    _control_flow.install()
    _dense_gradients.install()
    _frameworks.install()
    _saving.install()
    _unsupported.install()
    _updates.install()
    _exit.install()
