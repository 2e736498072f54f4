"""Makes accelerate do on the device what it does on others."""

from typing import Any

import torch

from torch_xla._compat.wrapping import Function, wraps
from torch_xla._core import imports
from torch_xla._distributed import collectives, replicas


def _is_xla(module: Any) -> bool:
    return bool(module.PartialState().device.type == "xla")


def _adapt(module: Any) -> None:
    @wraps(module, "get_mixed_precision_context_manager")
    def autocast(original: Function, native_amp: bool = False, autocast_kwargs: Any = None) -> Any:
        """With the CUDA plugin it would enter CUDA's autocast, which leaves xla tensors alone."""
        if not native_amp or not _is_xla(module):
            return original(native_amp, autocast_kwargs)
        is_half = module.AcceleratorState().mixed_precision == "fp16"
        options = {} if autocast_kwargs is None else autocast_kwargs.to_kwargs()
        return torch.autocast("xla", torch.float16 if is_half else torch.bfloat16, **options)

    def scaler(original: Function, *args: Any, **kwargs: Any) -> Any:
        from torch_xla import amp

        return amp.GradScaler(**kwargs) if _is_xla(module) else original(*args, **kwargs)

    if hasattr(module, "get_grad_scaler"):  # since accelerate 1.0
        wraps(module, "get_grad_scaler")(scaler)

    @wraps(module.Accelerator, "prepare_model")
    def prepare_model(
        original: Function,
        self: Any,
        model: Any,
        device_placement: Any = None,
        evaluation_mode: bool = False,
    ) -> Any:
        """Elsewhere `DistributedDataParallel` gives the replicas the same weights to start from."""
        prepared = original(self, model, device_placement, evaluation_mode)
        learns = not evaluation_mode and any(p.requires_grad for p in prepared.parameters())
        if learns and _is_xla(module) and replicas.place().size > 1:
            collectives.broadcast_master_param(prepared)
        return prepared


def install() -> None:
    imports.after_import("accelerate.accelerator", _adapt)
