"""What programs apply to their layers in order to steer the compiler."""

from typing import Any

import torch
from torch import nn

from torch_xla.core import xla_model


def apply_backward_optimization_barrier(m: nn.Module) -> None:
    """Keeps the compiler from merging the module's backward pass with those that follow it."""

    def hold(module: nn.Module, of_inputs: Any, _: Any) -> None:
        gradients: list[Any] = [*of_inputs, *(parameter.grad for parameter in module.parameters())]
        xla_model.optimization_barrier_([x for x in gradients if xla_model.is_xla_tensor(x)])

    m.register_full_backward_hook(hold)


def xla_patched_nn_linear_forward(m: nn.Linear, input: torch.Tensor) -> torch.Tensor:
    """PyTorch's own `forward`. Shardy carries a split of the batch through its reshapes."""
    return nn.Linear.forward(m, input)
