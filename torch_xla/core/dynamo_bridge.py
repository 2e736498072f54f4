"""The `openxla` and `openxla_eval` backends of `torch.compile`, which PyTorch looks for here.

A graph is traced once for each form of its arguments. Later calls put its ops on the tape straight
from C++. They stay lazy, so forward, backward and the optimizer still make one program.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from torch_xla import _XLAC
from torch_xla._compat import aot, private
from torch_xla._compile.capture import NotCapturable, capturing, is_plain

_MOST_FORMS = 256  # of one graph; the oldest is forgotten
_PLAIN_VALUES = (int, float, bool, str, type(None))
_OP_NAMESPACES = ("aten", "prims", "lazuli")
_FUNCTION_PACKAGES = ("torch", "operator", "_operator", "builtins", "math")
# What these do is not on the tape.
_OFF_THE_TAPE = frozenset(
    """_set_grad_enabled _enter_autocast _exit_autocast _enter_inference_mode _exit_inference_mode
    with_effects print setattr requires_grad_ detach_ set_ resize_ resize_as_ as_strided_ t_
    transpose_ swapaxes_ swapdims_ squeeze_ unsqueeze_
    run_and_save_rng_state run_with_rng_state""".split()  # noqa: SIM905
)


def _name(node: fx.Node) -> str:
    name: str = getattr(node.target, "__name__", str(node.target))
    return name.partition(".")[0]


def _only_computes(node: fx.Node) -> bool:
    if node.op == "call_module" or _name(node) in _OFF_THE_TAPE:
        return False
    if node.target is aot.in_order:
        return True
    if isinstance(node.target, private.OpOverload):
        return node.target.namespace in _OP_NAMESPACES
    package = (getattr(node.target, "__module__", None) or "torch").partition(".")[0]
    return package in _FUNCTION_PACKAGES


class _Trace:
    """The graph for one form of arguments."""

    def __init__(
        self, module: fx.GraphModule, args: Sequence[Any], tensors: list[torch.Tensor]
    ) -> None:
        device = tensors[0].device if tensors else torch.device("xla", _XLAC._current_device())
        with capturing(device, tensors) as capture:
            results = module(*args)
            if not isinstance(results, tuple | list):
                raise NotCapturable("does not return a sequence")
            self._places = [i for i, result in enumerate(results) if torch.is_tensor(result)]
            self._others = [None if torch.is_tensor(result) else result for result in results]
            outputs = [results[i] for i in self._places]
            if not all(isinstance(other, _PLAIN_VALUES) for other in self._others):
                raise NotCapturable("returns an object")
            if torch.is_grad_enabled() and any(output.requires_grad for output in outputs):
                raise NotCapturable("needs gradients")
            self._replay = _XLAC._Replay(capture, tensors, outputs)

    def __call__(self, tensors: list[torch.Tensor]) -> tuple[Any, ...]:
        results = self._others.copy()
        for place, output in zip(self._places, self._replay(tensors), strict=True):
            results[place] = output
        return tuple(results)


class _Graph:
    def __init__(self, module: fx.GraphModule, args: Sequence[Any]) -> None:
        self._module = module
        self._tensors = [i for i, arg in enumerate(args) if torch.is_tensor(arg)]
        self._values = [i for i, arg in enumerate(args) if not torch.is_tensor(arg)]
        graphs = [inner for inner in module.modules() if isinstance(inner, fx.GraphModule)]
        calls = [n for inner in graphs for n in inner.graph.nodes if n.op.startswith("call_")]
        self._can_replay = all(map(_only_computes, calls)) and all(
            isinstance(args[i], _PLAIN_VALUES) for i in self._values
        )
        # Other views move along with the tensor that they are taken of.
        self._sees_offsets = any(
            "as_strided" in _name(call) or "storage_offset" in _name(call) for call in calls
        )
        # A trace keeps the storages that the graph's own tensors had, which may be replaced.
        attributes = [operator.attrgetter(n.target) for n in module.graph.find_nodes(op="get_attr")]
        self._held = [held for held in attributes if is_plain(held(module))]
        self._traces: dict[tuple[Any, ...], _Trace] = {}
        for inner in graphs:
            aot.adapt(inner)

    def _trace_for(self, args: Sequence[Any], tensors: list[torch.Tensor]) -> _Trace:
        key = (
            _XLAC._form_of(tensors, self._sees_offsets),
            torch.is_grad_enabled(),
            torch.is_autocast_enabled("xla") and torch.get_autocast_dtype("xla"),
            *[_XLAC._xla_get_tensor_id(held(self._module)) for held in self._held],
            *[repr(args[i]) for i in self._values],
        )
        trace = self._traces.get(key)
        if trace is None:
            _XLAC._add_to_counter("DynamoExtractCompiledGraph", 1)
            if len(self._traces) >= _MOST_FORMS:
                self._traces.pop(next(iter(self._traces)), None)
            trace = self._traces[key] = _Trace(self._module, args, tensors)
        return trace

    def __call__(self, *args: Any) -> Any:
        tensors = [args[i] for i in self._tensors]
        needs_grad = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
        if self._can_replay and not needs_grad and not private.is_watched():
            try:
                trace = self._trace_for(args, tensors)
            except NotCapturable:
                self._can_replay = False
            else:
                return trace(tensors)
        _XLAC._add_to_counter("DynamoTracedAgain", 1)
        return self._module(*args)


def extract_compiled_graph(
    xla_model: fx.GraphModule, xla_args: Sequence[Any]
) -> Callable[..., Any]:
    """Does what `xla_model` does. What cannot be replayed is traced at each call."""
    return _Graph(xla_model, xla_args)
