"""Optimizers that decide on the device whether to skip a step.

`step(found_inf=flag)` changes nothing if the one-element tensor `flag` is not zero.
"""

from collections.abc import Callable
from typing import Any

import torch

_Closure = Callable[[], Any] | None


def _plain_step(base: Any, optimizer: torch.optim.Optimizer, closure: _Closure) -> Any:
    """PyTorch wraps each class's `step` to call the hooks, and ours has called them already."""
    step = base.step.__wrapped__ if getattr(base.step, "hooked", False) else base.step
    return step(optimizer, closure)


def _as_condition(found_inf: torch.Tensor) -> torch.Tensor:
    if found_inf.numel() != 1:
        raise ValueError(f"found_inf has to be one number, but has size {tuple(found_inf.shape)}.")
    return found_inf.reshape(()) != 0


def _step_adam(optimizer: Any, closure: _Closure, found_inf: torch.Tensor | None) -> Any:
    """PyTorch's fused form can skip, and counts its steps on the device."""
    if found_inf is None:
        return _plain_step(torch.optim.Adam, optimizer, closure)
    for group in optimizer.param_groups:
        group.update(fused=True, foreach=False)
    for parameter, state in optimizer.state.items():
        if "step" in state:
            state["step"] = state["step"].to(parameter.device, torch.float32)
    optimizer.found_inf = _as_condition(found_inf).float()
    try:
        return _plain_step(torch.optim.Adam, optimizer, closure)
    finally:
        del optimizer.found_inf


class Adam(torch.optim.Adam):
    def step(self, closure: _Closure = None, found_inf: torch.Tensor | None = None) -> Any:
        return _step_adam(self, closure, found_inf)


class AdamW(torch.optim.AdamW):
    def step(self, closure: _Closure = None, found_inf: torch.Tensor | None = None) -> Any:
        return _step_adam(self, closure, found_inf)


class SGD(torch.optim.SGD):
    def step(self, closure: _Closure = None, found_inf: torch.Tensor | None = None) -> Any:
        if found_inf is None:
            for state in self.state.values():
                state.pop("awaits_first_step", None)
            return _plain_step(torch.optim.SGD, self, closure)
        with torch.enable_grad():
            loss = closure() if closure else None
        skip = _as_condition(found_inf)
        with torch.no_grad():
            for group in self.param_groups:
                for parameter in group["params"]:
                    if parameter.grad is not None:
                        change = group["lr"] * self._direction(parameter, group, skip)
                        parameter.copy_(torch.where(skip, parameter, parameter - change))
        return loss

    def _direction(self, parameter: Any, group: dict[str, Any], skip: torch.Tensor) -> Any:
        """PyTorch's fused form would damp the first gradient if earlier steps were skipped."""
        slope = -parameter.grad if group["maximize"] else parameter.grad
        if group["weight_decay"]:
            slope = slope + group["weight_decay"] * parameter
        if not group["momentum"]:
            return slope
        state = self.state[parameter]
        if state.get("momentum_buffer") is None:
            state["momentum_buffer"] = torch.zeros_like(parameter)
            state["awaits_first_step"] = parameter.new_ones(())
        velocity = group["momentum"] * state["momentum_buffer"] + (1 - group["dampening"]) * slope
        if "awaits_first_step" in state:
            velocity = torch.where(state["awaits_first_step"] != 0, slope, velocity)
            state["awaits_first_step"].mul_(skip)
        state["momentum_buffer"].copy_(torch.where(skip, state["momentum_buffer"], velocity))
        return slope + group["momentum"] * velocity if group["nesterov"] else velocity
