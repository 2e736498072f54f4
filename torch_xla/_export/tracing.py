"""From a `torch.export` program to StableHLO, by running its graph on placeholders."""

import copy
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

from torch_xla import _XLAC
from torch_xla._capture import NotCapturable, capturing, whole
from torch_xla._export import structure
from torch_xla._export.program import ERRORS, Program, type_of

_WEIGHT_KINDS = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)


def _on(device: torch.device, module: fx.GraphModule) -> fx.GraphModule:
    """A copy that makes on `device` whatever the original makes on any device."""
    module = copy.deepcopy(module)
    for inner in module.modules():
        if not isinstance(inner, fx.GraphModule):
            continue
        for node in inner.graph.nodes:
            node.args, node.kwargs = fx.node.map_aggregate(
                (node.args, node.kwargs), lambda a: device if isinstance(a, torch.device) else a
            )
            if getattr(node.target, "__name__", "") == "wrap_with_autocast":
                node.args = ("xla", *node.args[1:])
        inner.recompile()
    return module


def _example(size: Any) -> Any:
    return size.node.hint if isinstance(size, torch.SymInt | torch.SymFloat) else size


def _stand_in(value: Any, device: torch.device) -> Any:
    if not isinstance(value, torch.Tensor):
        return _example(value)
    return torch.empty([_example(size) for size in value.shape], dtype=value.dtype, device=device)


def _example_inputs(exported: ExportedProgram) -> list[Any]:
    specs = exported.graph_signature.input_specs
    nodes = exported.graph.find_nodes(op="placeholder")
    return [
        spec.arg.value if hasattr(spec.arg, "value") else node.meta["val"]
        for spec, node in zip(specs, nodes, strict=True)
        if spec.kind == InputKind.USER_INPUT
    ]


def _weights(exported: ExportedProgram) -> tuple[dict[str, torch.Tensor], dict[str, str]]:
    """The distinct ones, and for each name the one under which its tensor is kept."""
    known = {**exported.state_dict, **exported.constants}
    weights, names = {}, {}
    firsts: dict[object, str] = {}
    for spec in exported.graph_signature.input_specs:
        if spec.kind in _WEIGHT_KINDS and spec.target is not None:
            weight: Any = known[spec.target]
            place = weight.device, weight.data_ptr(), type_of(weight), weight.stride()
            names[spec.target] = firsts.setdefault(place, spec.target)
            weights[names[spec.target]] = weight
        elif spec.kind != InputKind.USER_INPUT:
            raise NotCapturable(f"has an input of the kind {spec.kind.name}")
    return weights, names


def _run(
    exported: ExportedProgram, device: torch.device, weights: dict[Any, Any], inputs: list[Any]
) -> Any:
    signature, rest = exported.graph_signature, iter(inputs)
    given = [
        next(rest) if spec.kind == InputKind.USER_INPUT else weights[spec.target]
        for spec in signature.input_specs
    ]
    places = {
        spec.arg.name: value for spec, value in zip(signature.input_specs, given, strict=True)
    }
    results = _on(device, exported.graph_module)(*given)
    outputs, writes = [], []
    for spec, result in zip(signature.output_specs, results, strict=True):
        if spec.kind == OutputKind.USER_OUTPUT:
            outputs.append(result)
        elif spec.kind == OutputKind.USER_INPUT_MUTATION:
            writes.append((places[spec.target or ""], result.clone()))
        elif spec.kind in (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION):
            writes.append((weights[spec.target], result.clone()))
        else:
            raise NotCapturable(f"has an output of the kind {spec.kind.name}")
    for target, contents in writes:
        target.copy_(contents)
    return exported.call_spec.out_spec.unflatten(outputs)


def _host_copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format).contiguous()


def trace(exported: ExportedProgram, examples: tuple[Any, Any] | None) -> Program:
    device = torch.device("xla", _XLAC._current_device())
    leaves = _example_inputs(exported) if examples is None else pytree.tree_leaves(examples)
    leaves = [_stand_in(leaf, device) for leaf in leaves]
    args, kwargs = exported.call_spec.in_spec.unflatten(leaves)
    inputs: list[torch.Tensor] = []
    described = structure.describe(args, inputs), structure.describe(kwargs, inputs)

    weights, names = _weights(exported)
    stand_ins = {name: _stand_in(weight, device) for name, weight in weights.items()}
    by_name = {name: stand_ins[first] for name, first in names.items()}

    parameters = [*inputs, *stand_ins.values()]
    with torch.no_grad(), capturing(device, parameters) as capture:
        results: list[torch.Tensor] = []
        outputs = structure.describe(_run(exported, device, by_name, leaves), results)
        writes = [i for i, parameter in enumerate(parameters) if capture.has_written(parameter)]
        results += [parameters[i] for i in writes]
        captured = capture.finish([whole(result.to(device)) for result in results])
    text, checks = captured.standalone()
    weights |= {f"constant {i}": tensor for i, tensor in enumerate(captured.closure())}
    return Program(
        text,
        {name: _host_copy(weight) for name, weight in weights.items()},
        *described,
        outputs,
        writes,
        captured.key_count(),
        [
            {"raises": list(ERRORS)[kind], "message": message, "details": count}
            for count, kind, message in checks
        ],
    )
