"""Running a stack of equal layers as one loop, so that compile time does not grow with depth."""

import contextlib
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import nn

from torch_xla import _XLAC
from torch_xla._capture import NotCapturable, captured_or, is_plain, is_watched
from torch_xla._scan import captured_scan, partitioned


def _tensors_of(layer: nn.Module) -> dict[str, torch.Tensor]:
    return dict(layer.named_parameters()) | dict(layer.named_buffers())


def _outline(layer: nn.Module) -> dict[str, object]:
    """What has to be equal, by name, for the first layer's code to stand for all."""
    tensors = {name: (tuple(t.shape), t.dtype) for name, t in _tensors_of(layer).items()}
    modules = {
        name or "the layer": (
            type(module).__name__,
            module.extra_repr(),
            f"training={module.training}",
        )
        for name, module in layer.named_modules()
    }
    return {**modules, **tensors}


def _check_alike(layers: list[nn.Module]) -> None:
    expected = _outline(layers[0])
    for index, layer in enumerate(layers[1:], 1):
        found = _outline(layer)
        for name in expected | found:
            if found.get(name) != expected.get(name):
                raise ValueError(
                    f"scan_layers needs layers of one kind, but `{name}` is {expected.get(name)} "
                    f"in layer 0 and {found.get(name)} in layer {index}."
                )


def _arguments(layer: nn.Module, data: Any) -> tuple[Any, ...]:
    """A tuple is spread over the parameters of `forward`, if that takes so many."""
    if isinstance(data, tuple):
        with contextlib.suppress(TypeError):
            return inspect.signature(layer.forward).bind(*data).args
    return (data,)


def _stack(column: list[torch.Tensor]) -> torch.Tensor:
    """`torch.stack` would put a reshape for each layer into the program."""
    if column[0].dim() == 0:
        return torch.stack(column)
    return torch.cat(column).reshape(len(column), *column[0].shape)


def _as_one_loop(
    first: nn.Module, columns: dict[str, list[torch.Tensor]], data: Any, partition_fn: object
) -> Any:
    def step(data: Any, given: dict[str, torch.Tensor]) -> tuple[Any, None]:
        state = given.copy()
        data = torch.func.functional_call(first, state, _arguments(first, data))
        for name, tensor in state.items():
            if tensor is not given[name]:  # the layer has assigned to its buffer
                given[name].copy_(tensor)
        return data, None

    stacks = {name: _stack(column) for name, column in columns.items()}
    before = {name: _XLAC._value_id(stack) for name, stack in stacks.items()}
    length = len(next(iter(columns.values())))
    output, _ = captured_scan(partitioned(step, partition_fn), data, stacks, length)
    written = [name for name, stack in stacks.items() if _XLAC._value_id(stack) != before[name]]
    if any(len(set(map(id, columns[name]))) < length for name in written):
        raise NotCapturable("writes to a buffer that some layers share")
    for name in written:
        for buffer, contents in zip(columns[name], stacks[name], strict=True):
            buffer.copy_(contents)
    return output


def scan_layers(
    layers: Iterable[nn.Module],
    input_data: Any,
    partition_fn: Callable[..., Any] | None = None,
    is_layer_pure: bool = False,
) -> Any:
    """Does `input_data = layer(input_data)` for each layer, with one trace of the first.

    The layers may differ only in the values of their parameters and buffers. A tuple is passed as
    several arguments where the layers take them. The other arguments are those of `scan`.
    """
    layers = list(layers)
    if not layers:
        return input_data
    _check_alike(layers)

    def one_by_one() -> Any:
        data = input_data
        for layer in layers:
            data = partitioned(layer, partition_fn)(*_arguments(layer, data))
        return data

    states = [_tensors_of(layer) for layer in layers]
    columns = {
        name: [state[name] for state in states]
        for name, tensor in states[0].items()
        if any(state[name] is not tensor for state in states)  # what all share is not stacked
    }
    if is_watched() or not any(is_plain(column[0]) for column in columns.values()):
        return one_by_one()
    return captured_or(
        "scan_layers",
        lambda: _as_one_loop(layers[0], columns, input_data, partition_fn),
        one_by_one,
    )
