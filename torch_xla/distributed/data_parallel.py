"""The oldest way to train, for one device. `torch_xla.launch` serves several."""

import contextlib
import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import nn

from torch_xla._core import devices as _devices
from torch_xla._core import torch_module as _torch_module
from torch_xla.distributed.parallel_loader import ParallelLoader


class Context:
    """Where a loop keeps what has to last from one epoch to the next, such as its optimizer."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def getattr_or(self, name: str, defval: Any) -> Any:
        """The attribute, which is first set to `defval`, or to its result if that is callable."""
        if getattr(self, name, None) is None:
            setattr(self, name, defval() if callable(defval) else defval)
        return getattr(self, name)


class DataParallel:
    """Holds a copy of `network`, or what it returns. `kwargs` are those of `ParallelLoader`."""

    def __init__(
        self,
        network: nn.Module | Callable[[], nn.Module],
        device_ids: Sequence[_devices.DeviceLike] | None = None,
        **kwargs: Any,
    ) -> None:
        chosen = _devices.devices() if device_ids is None else device_ids
        if len(chosen) != 1:
            raise NotImplementedError(
                f"DataParallel runs on one device, not on {len(chosen)}: a replica is a process "
                "here, not a thread. Use torch_xla.launch."
            )
        self._context = Context(_devices.resolved(chosen[0]))
        self._loader_options = kwargs
        model = copy.deepcopy(network) if isinstance(network, nn.Module) else network()
        self.devices, self.models = [str(self._context.device)], [model.to(self._context.device)]

    def __call__(
        self, loop_fn: Callable[..., Any], loader: Iterable[Any], batchdim: int = 0, **kwargs: Any
    ) -> list[Any]:
        """One epoch: `[loop_fn(model, batches, device, context, **kwargs)]`."""
        device = self._context.device
        feed = ParallelLoader(loader, [device], batchdim, **self._loader_options)
        with contextlib.closing(feed), _torch_module.device(device):
            batches = feed.per_device_loader(device)
            return [loop_fn(self.models[0], batches, device, self._context, **kwargs)]
