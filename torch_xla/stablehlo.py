"""Turning a `torch.export` program into StableHLO that runs without the model's code."""

import contextlib
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from torch_xla import _XLAC
from torch_xla._compile.capture import NotCapturable
from torch_xla._compile.export import aliases, folder, memory, structure, tracing
from torch_xla._compile.export.program import ERRORS, Program, type_of

_Path = str | os.PathLike[str]


@dataclass
class StableHLOExportOptions:
    """The arguments to trace with, in place of the examples that the program was exported with.

    The text is always written, with its constants. The last four can only keep their defaults.
    """

    override_tracing_arguments: tuple[Any, ...] | None = None
    override_tracing_kwargs: dict[str, Any] | None = None
    include_human_readable_text: bool = True
    inline_all_constant: bool = True
    save_weights: bool = True
    export_weights: bool = True
    custom_ops_allowed_in_graph: Collection[str] = ()
    export_node_metadata: bool = False


def _checked(options: StableHLOExportOptions | None) -> StableHLOExportOptions:
    options = options or StableHLOExportOptions()
    if not (options.save_weights and options.export_weights):
        raise NotImplementedError(
            "An exported model always has its weights. get_stablehlo_text() gives just the code."
        )
    if options.custom_ops_allowed_in_graph or options.export_node_metadata:
        raise NotImplementedError("Exported StableHLO carries no custom calls or node metadata.")
    return options


def _copy_on(device: torch.device, tensor: torch.Tensor) -> torch.Tensor:
    """Laid out as the program expects, whatever the tensor's strides."""
    return torch.empty(tensor.shape, dtype=tensor.dtype, device=device).copy_(tensor)


def _only_forward(method_name: str | None) -> None:
    if method_name not in (None, "forward"):
        raise ValueError(f"An exported model has only the method 'forward', not {method_name!r}.")


@contextlib.contextmanager
def _explaining_refusal() -> Iterator[None]:
    try:
        yield
    except NotCapturable as reason:
        raise NotImplementedError(
            f"The model cannot be exported to StableHLO, because it {reason}."
        ) from None


def _raise_reported(checks: list[dict[str, Any]], report: list[int]) -> None:
    for check in checks:
        (failed, *details), report = report[: 1 + check["details"]], report[1 + check["details"] :]
        if failed:
            message = check["message"]
            for detail in details:
                message = message.replace("{}", str(detail), 1)
            raise ERRORS[check["raises"]](message)


class StableHLOGraphModule:
    """An exported model. Call it like the original; its results are on `xla`, with no gradients."""

    def __init__(self, program: Program, tracer: tracing.Tracer | None = None) -> None:
        self._program, self._tracer = program, tracer
        # The caller may hold views of these.
        self._returned = {group["parameter"] for group in program.shared_outputs}
        self._variants: dict[tuple[memory.Group, ...], tuple[Program, _XLAC._StandaloneProgram]] = {
            (): (program, _XLAC._StandaloneProgram(program.code))
        }

    def _inputs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[torch.Tensor]:
        found = structure.collect(self._program.args, args, "args")
        found += structure.collect(self._program.kwargs, kwargs, "kwargs")
        for (path, tensor), expected in zip(found, self._program.parameter_types, strict=False):
            if type_of(tensor) != expected:
                raise ValueError(
                    f"The model was exported for {path} of {expected[0]} and shape "
                    f"{list(expected[1])}, but got {tensor.dtype} and {list(tensor.shape)}."
                )
        return [tensor for _, tensor in found]

    def _shared(self, inputs: list[torch.Tensor]) -> tuple[memory.Group, ...]:
        """The inputs in which the program has to see its own writes to others."""
        program = self._program
        reachable = {
            i: tensor
            for i, tensor in enumerate([*inputs, *program.weights.values()])
            if i < len(inputs) or i in self._returned
        }
        if reachable.keys().isdisjoint(program.writes):
            return ()
        places = {i: memory.located(tensor) for i, tensor in reachable.items()}
        groups = memory.overlapping(places, program.writes)
        if groups and (self._tracer is None or not self._tracer.can_trace(groups)):
            raise ValueError(
                "The exported model writes to memory that an argument shares with another or with "
                "a buffer, and was traced for separate ones. Pass a clone."
            )
        return groups

    @torch.no_grad()
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if torch.jit.is_tracing() or get_proxy_mode() is not None:
            raise NotImplementedError(
                "A StableHLO program cannot be traced: its results would be taken for constants."
            )
        inputs, state = self._inputs(args, kwargs), self._program.weights
        shared = self._shared(inputs)
        if self._tracer is not None and shared not in self._variants:
            with _explaining_refusal():
                variant = self._tracer.trace(state, shared)
            variant.weights = state  # it differs only in how it lays the inputs out
            self._variants[shared] = variant, _XLAC._StandaloneProgram(variant.code)
        program, runner = self._variants[shared]
        device = torch.device("xla", _XLAC._current_device())
        for name, weight in state.items():
            if weight.device != device:
                with torch.inference_mode(False):  # a later call outside of it may write to them
                    state[name] = _copy_on(device, weight)
        given = [*inputs, *state.values()]
        parameters = [_copy_on(device, tensor) for tensor in inputs] + given[len(inputs) :]
        if program.keys:
            parameters.append(torch.randint(-(2**63), 2**63 - 1, (program.keys,), device=device))

        results = runner.run(device.index, parameters, program.result_types)
        if program.checks:
            _raise_reported(program.checks, results.pop().tolist())
        names = list(state)
        for place, contents in zip(program.writes, results[program.output_count :], strict=True):
            if any(place == member for group in shared for member, _ in group):
                memory.fill(given[place], contents)
            elif place < len(inputs) or place in self._returned:
                given[place].copy_(contents)
            else:
                state[names[place - len(inputs)]] = contents
        aliases.restore(program.shared_outputs, given, results)
        return structure.build(program.outputs, results)

    def evaluate(self, method_name: str, args: tuple[Any, ...]) -> Any:
        _only_forward(method_name)
        return self(*args)

    def get_stablehlo_text(self, method_name: str | None = None) -> str:
        _only_forward(method_name)
        return self._program.text

    def get_stablehlo_bytecode(self, method_name: str | None = None) -> bytes:
        """A portable artifact, which has StableHLO's guarantee of compatibility."""
        _only_forward(method_name)
        return self._program.artifact()

    def save(self, directory_path: _Path, options: StableHLOExportOptions | None = None) -> None:
        _checked(options)
        folder.write(self._program, directory_path)

    @classmethod
    def load(cls, directory_path: _Path) -> "StableHLOGraphModule":
        """Raises ValueError if the folder is damaged, or of a newer version of the format."""
        return cls(folder.read(directory_path))


def exported_program_to_stablehlo(
    exported_model: ExportedProgram, options: StableHLOExportOptions | None = None
) -> StableHLOGraphModule:
    """The result has a copy of the weights, and serves the shapes that it was traced with."""
    if not isinstance(exported_model, ExportedProgram):
        raise TypeError(
            f"Expected what torch.export.export returns, but got a {type(exported_model).__name__}."
        )
    options = _checked(options)
    args, kwargs = options.override_tracing_arguments, options.override_tracing_kwargs
    examples = None if args is None and kwargs is None else (args or (), kwargs or {})
    with _explaining_refusal():
        tracer = tracing.Tracer(exported_model, examples)
        return StableHLOGraphModule(tracer.first_program(exported_model), tracer)


def save_as_stablehlo(
    exported_model: ExportedProgram,
    stablehlo_dir: _Path,
    options: StableHLOExportOptions | None = None,
) -> None:
    exported_program_to_stablehlo(exported_model, options).save(stablehlo_dir)


def save_torch_model_as_stablehlo(
    torchmodel: torch.nn.Module,
    args: tuple[Any, ...],
    path: _Path,
    options: StableHLOExportOptions | None = None,
) -> None:
    save_as_stablehlo(torch.export.export(torchmodel, args), path, options)
