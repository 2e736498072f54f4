"""The private names of PyTorch that the rest of the package uses."""

from typing import Any

import torch
from torch import Tensor, nn
from torch._higher_order_ops.cond import cond_op, cond_op_dense
from torch._higher_order_ops.while_loop import while_loop_dense, while_loop_op
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

__all__ = ["cond_op", "cond_op_dense", "pytree", "while_loop_dense", "while_loop_op"]

OpOverload = torch._ops.OpOverload
TensorBase = torch._C.TensorBase
WithoutSubclasses = torch._C.DisableTorchFunctionSubclass

base_getter = Tensor._base.__get__  # type: ignore[union-attr]
function_modes = torch.overrides._get_current_function_mode_stack
has_global_module_hooks = nn.modules.module._has_any_global_hook
is_functorch_wrapped = torch._C._functorch.is_functorch_wrapped_tensor
negative_view = torch._neg_view
next_autograd_number = torch.autograd._get_sequence_nr
no_torch_function = torch._C._disabled_torch_function_impl
signal_at_parents_death = torch.multiprocessing._prctl_pr_set_pdeathsig  # type: ignore[attr-defined]


def version_of(tensor: Tensor) -> int:
    return tensor._version


def base_of(tensor: Tensor) -> Tensor | None:
    return tensor._base


def own_parameters(module: nn.Module) -> dict[str, Any]:
    return module._parameters


def own_buffers(module: nn.Module) -> dict[str, Any]:
    return module._buffers


def checked_flat_arguments(program: Any, args: Any, kwargs: Any) -> Any:
    """The leaves and the structure of a call of an `ExportedProgram`."""
    return program._get_flat_args_with_check(args, kwargs)


def is_profiling() -> bool:
    return torch.autograd.profiler._is_profiler_enabled


def is_watched() -> bool:
    """Whether something has to see each op, which it would not in a captured function."""
    if torch.compiler.is_dynamo_compiling() or torch._C._are_functorch_transforms_active():
        return True
    is_tracing = torch.jit.is_tracing() or torch._C._dispatch_tls_is_dispatch_key_included(
        torch.DispatchKey.PreDispatch
    )
    if is_tracing or torch.autograd.forward_ad._current_level >= 0:
        return True
    # AOTAutograd makes its first call under this one, which looks only at custom ops.
    return any(
        type(mode).__name__ != "_AnalyzeCustomOpInputOutputMode"
        for mode in _get_current_dispatch_mode_stack()
    )
