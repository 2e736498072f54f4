"""What importing the package sets up. None of it starts the PJRT client."""

import threading

from torch_xla import _XLAC, _frameworks, _report
from torch_xla._compat import patches
from torch_xla._compile import control_flow
from torch_xla._core import accelerator, callers, saving, shutdown, unsupported, updates
from torch_xla._distributed import spmd, sync_batch_norm
from torch_xla.debug import metrics
from torch_xla.experimental import plugins


def install() -> None:
    choose_plugin = saving.watching_files(plugins._choose)
    _XLAC._embed(choose_plugin, callers.owner_of, threading.main_thread().ident or 0)
    _XLAC._xla_metrics_report = metrics.metrics_report
    _XLAC._get_xla_sharding_spec = spmd.sharding_spec
    patches.apply()
    control_flow.install()
    accelerator.install()
    sync_batch_norm.install()
    _frameworks.install()
    saving.install()
    unsupported.install()
    updates.install()
    shutdown.install()
    _report.start_if_asked()
