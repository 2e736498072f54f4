"""Mixed precision."""

from typing import Any

import torch

from torch_xla._core import devices as _devices
from torch_xla._distributed import shards as _shards
from torch_xla.amp import syncfree

__all__ = ["GradScaler", "autocast", "syncfree"]


class autocast(torch.amp.autocast):
    """`torch.autocast('xla')`, in bfloat16 unless `dtype` says float16."""

    def __init__(
        self,
        device: _devices.DeviceLike,
        enabled: bool = True,
        dtype: torch.dtype | None = None,
        cache_enabled: bool = True,
    ) -> None:
        _devices.index_of(device)  # refuses other kinds of device
        super().__init__("xla", dtype or torch.bfloat16, enabled, cache_enabled)


class GradScaler(torch.amp.GradScaler):
    """Scales the loss for float16. With a `syncfree` optimizer, a step reads nothing back.

    `use_zero_grad` spares other optimizers the read too: they step with zeros in place of gradients
    that overflowed, so momentum and weight decay still act.
    """

    def __init__(
        self,
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
        use_zero_grad: bool = False,
    ) -> None:
        super().__init__("xla", init_scale, growth_factor, backoff_factor, growth_interval, enabled)
        self._use_zero_grad = use_zero_grad

    def _unscale_grads_(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """Under FSDP and ZeRO, one replica alone may see the overflow."""
        found_inf = super()._unscale_grads_(optimizer, *args, **kwargs)
        for replicas in _shards.groups_behind(optimizer):
            for flag in found_inf.values():
                flag.copy_(replicas.gather(flag).amax(0))
        return found_inf

    def _maybe_opt_step(
        self, optimizer: Any, optimizer_state: dict[str, Any], *args: Any, **kwargs: Any
    ) -> Any:
        found_inf = torch.stack(list(optimizer_state["found_inf_per_device"].values())).sum()
        if isinstance(optimizer, syncfree.SGD | syncfree.Adam | syncfree.AdamW):
            kwargs["found_inf"] = found_inf
            return optimizer.step(*args, **kwargs)
        if not self._use_zero_grad:
            return super()._maybe_opt_step(optimizer, optimizer_state, *args, **kwargs)
        for group in optimizer.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    parameter.grad.masked_fill_(found_inf != 0, 0)
        return optimizer.step(*args, **kwargs)
