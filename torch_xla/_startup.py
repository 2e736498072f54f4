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
    _patches,
    _spmd,
    _torch_module,
    _unsupported,
    _updates,
)
from torch_xla.debug import metrics
from torch_xla.experimental import plugins


def install() -> None:
    library_folders = [os.path.dirname(file) + os.sep for file in (torch.__file__, __file__)]
    _XLAC._embed(plugins._choose, library_folders, threading.main_thread().ident or 0)
    _XLAC._xla_metrics_report = metrics.metrics_report
    _XLAC._get_xla_sharding_spec = _spmd.sharding_spec
    torch._register_device_module("xla", _torch_module)
    _patches.apply()
    _control_flow.install()
    _dense_gradients.install()
    _frameworks.install()
    _unsupported.install()
    _updates.install()
    _exit.install()
