"""From a `torch.export` program to StableHLO, by running its graph on placeholders."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind

from torch_xla import _XLAC
from torch_xla._compat import private
from torch_xla._compile.capture import NotCapturable, capturing, whole
from torch_xla._compile.export import aliases, artifacts, memory, structure
from torch_xla._compile.export.memory import Group, View
from torch_xla._compile.export.program import ERRORS, Program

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


def _form(value: Any) -> Any:
    """The graph may take views that only the example's order of dimensions allows."""
    if not isinstance(value, torch.Tensor):
        return _example(value)
    if value.layout != torch.strided or value.is_nested:
        raise NotCapturable("has a sparse or nested tensor")
    shape, strides = (tuple(map(_example, sizes)) for sizes in (value.shape, value.stride()))
    return View(value.dtype, shape, strides, 0, value.is_conj(), value.is_neg()).packed()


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
            key = _form(weight), memory.located(weight)
            names[spec.target] = firsts.setdefault(key, spec.target)
            weights[names[spec.target]] = weight
        elif spec.kind != InputKind.USER_INPUT:
            raise NotCapturable(f"has an input of the kind {spec.kind.name}")
    return weights, names


def _check_strided_reads(exported: ExportedProgram, weights: dict[Any, torch.Tensor]) -> None:
    """Only a weight's own elements are kept, but `as_strided` counts from those around it."""
    storages = {
        source.meta["val"].untyped_storage()
        for node in exported.graph.nodes
        if "as_strided" in str(node.target) and node.op == "call_function"
        for source in node.all_input_nodes[:1]
    }
    nodes = exported.graph.find_nodes(op="placeholder")
    for spec, node in zip(exported.graph_signature.input_specs, nodes, strict=True):
        if spec.target in weights and node.meta["val"].untyped_storage() in storages:
            view = View.of(weights[spec.target])
            if view != view.packed():
                raise NotCapturable(f"calls as_strided on `{spec.target}`, which is a slice")


def _host_copy(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor.detach())


class Tracer:
    """Holds an exported program's graph, but not its weights."""

    def __init__(self, exported: ExportedProgram, examples: tuple[Any, Any] | None) -> None:
        self._device = torch.device("xla", _XLAC._current_device())
        self._module = _on(self._device, exported.graph_module)
        self._signature, self._call_spec = exported.graph_signature, exported.call_spec
        leaves = _example_inputs(exported)
        if examples is not None:  # the graph holds what it was told is fixed
            leaves, spec = private.checked_flat_arguments(exported, *examples)
            if spec.num_leaves != self._call_spec.in_spec.num_leaves:
                raise ValueError("The arguments to trace with are not nested as the model's are.")
        self._leaves = [_form(leaf) for leaf in leaves]
        weights, self._names = _weights(exported)
        _check_strided_reads(exported, weights)
        self._weights = {name: _form(weight) for name, weight in weights.items()}
        self._forms = [leaf for leaf in self._leaves if isinstance(leaf, View)]
        self._places = dict(enumerate(map(memory.located, weights.values()), len(self._forms)))
        self._forms += self._weights.values()
        self._shared_weights: tuple[Group, ...] = ()

    def _run(self, inputs: list[Any], weights: dict[Any, Any]) -> Any:
        signature, rest = self._signature, iter(inputs)
        given = [
            next(rest) if spec.kind == InputKind.USER_INPUT else weights[spec.target]
            for spec in signature.input_specs
        ]
        places = {
            spec.arg.name: value for spec, value in zip(signature.input_specs, given, strict=True)
        }
        outputs, writes = [], []
        for spec, result in zip(signature.output_specs, self._module(*given), strict=True):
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
        return self._call_spec.out_spec.unflatten(outputs)

    def _laid_out(
        self, parameters: list[torch.Tensor], groups: Sequence[Group]
    ) -> list[torch.Tensor]:
        """The parameters as the model had them: those of a group in one storage."""
        tensors: dict[int, torch.Tensor] = {}
        for group in groups:
            places, views = zip(*group, strict=True)
            shared = memory.in_one_storage(views, [parameters[i] for i in places])
            tensors.update(zip(places, shared, strict=True))
        for i, (form, parameter) in enumerate(zip(self._forms, parameters, strict=True)):
            if i not in tensors and not form.is_plain():
                (tensors[i],) = memory.in_one_storage([form], [parameter])
        return [tensors.get(i, parameter) for i, parameter in enumerate(parameters)]

    def can_trace(self, groups: Sequence[Group]) -> bool:
        """An input may be a view of a weight, unless that is in a group of its own."""
        taken = {i for group in self._shared_weights for i, _ in group}
        return taken.isdisjoint(i for group in groups for i, _ in group)

    def trace(self, weights: dict[str, torch.Tensor], shared_inputs: Sequence[Group]) -> Program:
        """The program has `weights` themselves, followed by the constants that it needs."""
        device = self._device
        parameters = [torch.empty(f.shape, dtype=f.dtype, device=device) for f in self._forms]
        with torch.no_grad(), capturing(device, parameters) as capture:
            tensors = self._laid_out(parameters, [*shared_inputs, *self._shared_weights])
            before = [_XLAC._value_id(tensor) for tensor in tensors]
            rest = iter(tensors)
            leaves = [next(rest) if isinstance(leaf, View) else leaf for leaf in self._leaves]
            firsts = dict(zip(self._weights, rest, strict=True))
            returned = self._run(leaves, {name: firsts[to] for name, to in self._names.items()})
            results: list[torch.Tensor] = []
            outputs = structure.describe(returned, results)
            shared_outputs = aliases.find(results, tensors)
            writes = [i for i, tensor in enumerate(tensors) if _XLAC._value_id(tensor) != before[i]]
            results += [tensors[i] for i in writes]
            captured = capture.finish([whole(result.to(device)) for result in results])
        text, checks = captured.standalone()
        args, kwargs = self._call_spec.in_spec.unflatten(leaves)
        inputs: list[torch.Tensor] = []
        constants = {f"constant {i}": _host_copy(t) for i, t in enumerate(captured.closure())}
        return Program(
            artifacts.from_text(text),
            {name: weights[name] for name in self._weights} | constants,
            structure.describe(args, inputs),
            structure.describe(kwargs, inputs),
            outputs,
            writes,
            captured.key_count(),
            [
                {"raises": list(ERRORS)[kind], "message": message, "details": count}
                for count, kind, message in checks
            ],
            shared_outputs,
        )

    def first_program(self, exported: ExportedProgram) -> Program:
        """For inputs that share no memory. A first trace shows which weights are written, and so
        for which of them it matters how they overlap each other, or themselves."""
        weights = {name: _host_copy(weight) for name, weight in _weights(exported)[0].items()}
        program = self.trace(weights, ())
        groups = memory.overlapping(self._places, program.writes)
        alone = (self._places.keys() & program.writes) - {i for group in groups for i, _ in group}
        views = {i: memory.from_the_start([self._places[i][1]])[0] for i in sorted(alone)}
        groups += tuple(((i, view),) for i, view in views.items() if view.may_repeat())
        self._shared_weights = groups
        return self.trace(weights, ()) if groups else program
