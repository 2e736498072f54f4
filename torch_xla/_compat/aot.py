"""Adapts the graphs that AOTAutograd makes to our device."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch._prims import rng_prims

from torch_xla._core import torch_module


def in_order(tensor: torch.Tensor | None, order: list[int]) -> torch.Tensor | None:
    """With its dimensions lying in memory in `order`, outermost first."""
    if tensor is None or tensor.permute(order).is_contiguous():
        return tensor
    return tensor.permute(order).contiguous().permute([order.index(i) for i in range(len(order))])


def _makes_new_tensor(node: fx.Node) -> bool:
    source = node.args[0] if node.target is operator.getitem else node
    op = getattr(source, "target", None)
    return isinstance(op, torch._ops.OpOverload) and not any(
        result.alias_info for result in op._schema.returns
    )


def _traced_order(node: fx.Node) -> list[int] | None:
    value = node.meta.get("val")
    if not isinstance(value, torch.Tensor) or value.device.type != "xla" or value.dim() < 2:
        return None
    strides = [s.node.hint if isinstance(s, torch.SymInt) else s for s in value.stride()]
    return None if None in strides else sorted(range(len(strides)), key=lambda d: -strides[d])


def _keep_traced_order(node: fx.Node) -> None:
    """Our results have the CPU's strides, but the graph's views were chosen for those of PyTorch's
    shape rules. The two differ for some ops, such as a convolution with its channels last."""
    order = _traced_order(node) if _makes_new_tensor(node) else None
    if order is not None and node.users:
        with node.graph.inserting_after(node):
            ordered = node.graph.call_function(in_order, (node, order))
        node.replace_all_uses_with(ordered, lambda user: user is not ordered)


def _draws_on_xla(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if device := kwargs.get("device"):
        return torch.device(device).type == "xla"
    return any(isinstance(arg, torch.Tensor) and arg.device.type == "xla" for arg in args)


def run_and_save_rng_state(op: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if not _draws_on_xla(args, kwargs):
        return rng_prims.run_and_save_rng_state(op, *args, **kwargs)
    return torch_module.get_rng_state(), op(*args, **kwargs)


def run_with_rng_state(
    state: torch.Tensor, op: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    if not _draws_on_xla(args, kwargs):
        return rng_prims.run_with_rng_state(state, op, *args, **kwargs)
    before = torch_module.get_rng_state()
    torch_module.set_rng_state(state)
    try:
        return op(*args, **kwargs)
    finally:
        torch_module.set_rng_state(before)


# With these a checkpoint draws its random numbers again. PyTorch's know a fixed list of devices.
_REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    rng_prims.run_and_save_rng_state: run_and_save_rng_state,
    rng_prims.run_with_rng_state: run_with_rng_state,
}


def adapt(module: fx.GraphModule) -> None:
    for node in list(module.graph.nodes):
        if node.op == "call_function":
            _keep_traced_order(node)
            node.target = _REPLACEMENTS.get(node.target, node.target)
    module.recompile()
