"""ZeRO stage 1: each replica keeps the optimizer's state for its part of each parameter."""

import copy
from collections.abc import Callable, Iterable
from typing import Any

import torch

from torch_xla._distributed import exchange as _exchange
from torch_xla._distributed import group as _group
from torch_xla._distributed import shards as _shards
from torch_xla.distributed._elementwise import require_elementwise

# These tune how XLA's own collectives are laid out and bucketed. Ours are two for each step.
_TUNING = frozenset(
    {"pin_layout", "lazy_init", "bucket_cap_mb_all_gather", "bucket_cap_mb_reduce_scatter"}
    | {"coalesce_cc", "higher_cc_precision", "use_grad_acc_hook", "save_master_weights"}
)


class ZeroRedundancyOptimizer(torch.optim.Optimizer):
    """Wraps an optimizer that treats each element by itself, as SGD and Adam do; no other.

    `step()` averages the gradients, so it replaces `xm.optimizer_step`. With `grad_clipping`, it
    then clips their joint norm to `max_norm`, by default 1. The parts are updated in
    `optimizer_dtype`, by default float32 or the parameter's own type if that is wider.
    """

    def __init__(
        self,
        params: Iterable[Any],
        optimizer_class: Callable[..., torch.optim.Optimizer],
        optimizer_dtype: torch.dtype | None = None,
        grad_clipping: bool = True,
        max_norm: float | None = None,
        *,
        sharding_groups: _group.Groups = None,
        grad_norm_groups: _group.Groups = None,
        **defaults: Any,
    ) -> None:
        defaults = {name: value for name, value in defaults.items() if name not in _TUNING}
        self._replicas = _group.group_of(sharding_groups)
        self._norm_replicas = _group.group_of(grad_norm_groups or sharding_groups)
        require_elementwise(optimizer_class, defaults)
        self._dtype = optimizer_dtype
        self._parts: dict[torch.Tensor, torch.Tensor] = {}
        self._make_base = lambda group: optimizer_class([group], **defaults)
        self.max_norm = (1.0 if max_norm is None else max_norm) if grad_clipping else None
        self.grad_norm: torch.Tensor | None = None
        super().__init__(params, defaults)
        self.defaults = self.base_optimizer.defaults
        _shards.register(self, self._replicas, self._parts.values())

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        super().add_param_group(param_group)
        for parameter in param_group["params"]:
            dtype = self._dtype or torch.promote_types(parameter.dtype, torch.float32)
            self._parts[parameter] = self._own_part(parameter).to(dtype, copy=True)
        inner = {**param_group, "params": [self._parts[p] for p in param_group["params"]]}
        if len(self.param_groups) == 1:
            self.base_optimizer = self._make_base(inner)
        else:
            self.base_optimizer.add_param_group(inner)
        param_group.update(_settings(self.base_optimizer.param_groups[-1]))

    def _own_part(self, parameter: torch.Tensor) -> torch.Tensor:
        return _exchange.as_rows(parameter.detach(), self._replicas.size)[self._replicas.rank]

    def _clip(self, gradients: list[torch.Tensor], most: float) -> list[torch.Tensor]:
        squares = torch.stack([gradient.float().square().sum() for gradient in gradients]).sum()
        self.grad_norm = self._norm_replicas.sum([squares])[0].sqrt()
        factor = (most / (self.grad_norm + 1e-6)).clamp(max=1)
        return [gradient * factor for gradient in gradients]

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None, **options: Any) -> Any:
        with torch.enable_grad():
            loss = closure() if closure is not None else None
        active = {p: part for p, part in self._parts.items() if p.grad is not None}
        if not active:
            return loss
        count, lengths = self._replicas.size, [len(part) for part in active.values()]
        rows = [_exchange.as_rows(p.grad.to(part.dtype), count) for p, part in active.items()]  # type: ignore[union-attr]
        total = _exchange.reduce_scatter(self._replicas, "sum", torch.cat(rows, 1))
        gradients = list((total / count).split(lengths))
        if self.max_norm is not None:
            gradients = self._clip(gradients, self.max_norm)
        for (parameter, part), gradient in zip(active.items(), gradients, strict=True):
            # The part may be more exact than the parameter, unless the user has changed that.
            current = self._own_part(parameter)
            part.copy_(torch.where(part.to(current.dtype) == current, part, current))
            part.grad = gradient.to(part.dtype)
        for inner, outer in zip(self.base_optimizer.param_groups, self.param_groups, strict=True):
            inner.update(_settings(outer))
        self.base_optimizer.step(**options)
        self.base_optimizer.zero_grad()
        updated = torch.cat([part.to(p.dtype) for p, part in active.items()])
        for p, parts in zip(active, self._replicas.gather(updated).split(lengths, 1), strict=True):
            p.copy_(_exchange.from_rows(parts, p.shape))
        return loss

    def state_dict(self) -> dict[str, Any]:
        """This replica's state. Each replica saves and loads its own."""
        return {
            **super().state_dict(),
            "base_state": self.base_optimizer.state_dict()["state"],
            "master_weights": list(self._parts.values()),
            "layout": self._layout(),
        }

    def _layout(self) -> dict[str, int]:
        return {"version": 1, "rank": self._replicas.rank, "replicas": self._replicas.size}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict.get("layout") != self._layout():
            raise ValueError(
                f"The state was saved as {state_dict.get('layout')}, but this is {self._layout()}."
            )
        groups = state_dict["param_groups"]
        super().load_state_dict({"state": {}, "param_groups": groups})
        self.base_optimizer.load_state_dict(
            {"state": copy.deepcopy(state_dict["base_state"]), "param_groups": groups}
        )
        for part, saved in zip(self._parts.values(), state_dict["master_weights"], strict=True):
            part.copy_(saved)


def _settings(group: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in group.items() if name != "params"}
