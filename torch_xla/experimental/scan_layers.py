"""Running a stack of equal layers as one loop, so that compile time does not grow with depth."""

import contextlib
import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import nn

from torch_xla import _XLAC
from torch_xla._compat import private
from torch_xla._compile.capture import NotCapturable, captured_or, is_plain
from torch_xla._compile.likeness import are_alike, first_standing_for_all
from torch_xla._compile.python_state import unchanged
from torch_xla._compile.scan import captured_scan, partitioned
from torch_xla._core.nested import is_on_xla

_State = dict[str, torch.Tensor]


def _tensors_of(layer: nn.Module) -> _State:
    parameters = layer.named_parameters(remove_duplicate=False)
    return dict(parameters) | dict(layer.named_buffers(remove_duplicate=False))


def _check_stackable(states: list[_State]) -> None:
    expected, *others = (
        {name: (tuple(tensor.shape), tensor.dtype) for name, tensor in state.items()}
        for state in states
    )
    for index, found in enumerate(others, 1):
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


def _slot(layer: nn.Module, name: str) -> tuple[dict[str, Any], str]:
    """The dict that holds a parameter or buffer, and its key there."""
    path, _, key = name.rpartition(".")
    module = layer.get_submodule(path)
    parameters = private.own_parameters(module)
    return (parameters if key in parameters else private.own_buffers(module)), key


class _Stack:
    """The layers as one loop over the code of the first."""

    def __init__(self, layers: list[nn.Module], states: list[_State], is_pure: bool) -> None:
        self._layers, self._states, self._is_pure = layers, states, is_pure
        self._slots: dict[str, tuple[dict[str, Any], str]] = {}
        self._column_of: dict[str, str] = {}  # names that all layers tie have one column
        self.columns: dict[str, list[torch.Tensor]] = {}
        firsts: dict[tuple[int, ...], str] = {}
        for name in states[0]:
            column = [state[name] for state in states]
            if any(tensor is not column[0] for tensor in column):  # what all share is not stacked
                self._column_of[name] = firsts.setdefault(tuple(map(id, column)), name)
                self.columns[self._column_of[name]] = column

    def _put(self, state: _State) -> None:
        for name, (holder, key) in self._slots.items():
            holder[key] = state[name]

    @contextlib.contextmanager
    def _tracing(self) -> Iterator[None]:
        first = self._layers[0]
        self._slots = {name: _slot(first, name) for name in self._states[0]}
        others = {id(module) for layer in self._layers[1:] for module in layer.modules()}
        others -= set(map(id, first.modules()))
        with (
            first_standing_for_all(self._layers),
            contextlib.nullcontext() if self._is_pure else unchanged(first, other_layers=others),
        ):
            try:
                yield
            finally:
                self._put(self._states[0])

    def _step(self, data: Any, given: _State) -> tuple[Any, _State]:
        """Also gives the tensors that the layer assigns to its buffers. The round's own stay in
        place afterwards, for the checkpoints in the backward pass."""
        for name, tensor in given.items():
            like = self.columns[name][0]
            vars(tensor).update(vars(like), _is_param=isinstance(like, nn.Parameter))
        state = self._states[0] | {name: given[first] for name, first in self._column_of.items()}
        self._put(state)
        data = self._layers[0](*_arguments(self._layers[0], data))
        after: dict[str, Any] = {
            name: holder.get(key) for name, (holder, key) in self._slots.items()
        }
        assigned = {name: tensor for name, tensor in after.items() if tensor is not state[name]}
        self._put(state)
        for name, tensor in assigned.items():
            owners = {id(_slot(layer, name)[0]) for layer in self._layers}
            if type(tensor) is not torch.Tensor or len(owners) < len(self._layers):
                raise NotCapturable(f"assigns to `{name}`")
        return data, assigned

    def _check_writes_unseen(self, written: list[str]) -> None:
        shared = [t for name, t in self._states[0].items() if name not in self._column_of]
        tensors = shared + [tensor for column in self.columns.values() for tensor in column]
        users = Counter(_XLAC._value_id(tensor) for tensor in tensors if is_on_xla(tensor))
        if any(users[_XLAC._value_id(t)] > 1 for name in written for t in self.columns[name]):
            raise NotCapturable("writes to a buffer that shares its memory with another")

    def run(self, data: Any, partition_fn: object) -> Any:
        if any(isinstance(m, torch.jit.ScriptModule) for m in self._layers[0].modules()):
            raise NotCapturable("is TorchScript")
        for name, column in self.columns.items():
            if not all(is_plain(t) and are_alike(vars(column[0]), vars(t), {}) for t in column):
                raise NotCapturable(f"has a `{name}` that differs in more than its values")
        stacks = {name: _stack(column) for name, column in self.columns.items()}
        before = {name: _XLAC._value_id(stack) for name, stack in stacks.items()}
        step, length = partitioned(self._step, partition_fn), len(self._layers)
        output, assigned = captured_scan(step, data, stacks, length, self._tracing())
        written = [name for name, stack in stacks.items() if _XLAC._value_id(stack) != before[name]]
        self._check_writes_unseen(written)
        for name in written:
            for buffer, contents in zip(self.columns[name], stacks[name], strict=True):
                buffer.copy_(contents)
        for name, values in assigned.items():
            for layer, value in zip(self._layers, values, strict=True):
                holder, key = _slot(layer, name)
                holder[key] = value.clone()
        return output


def scan_layers(
    layers: Iterable[nn.Module],
    input_data: Any,
    partition_fn: Callable[..., Any] | None = None,
    is_layer_pure: bool = False,
) -> Any:
    """Does `input_data = layer(input_data)` for each layer, with one trace of the first.

    Their parameters and buffers need the same names, shapes and types. Layers that behave
    differently in another way run one by one, with a warning. A tuple is passed as several
    arguments where the layers take them. The other arguments are those of `scan`.
    """
    layers = list(layers)
    if not layers:
        return input_data
    states = [_tensors_of(layer) for layer in layers]
    _check_stackable(states)

    def one_by_one() -> Any:
        data = input_data
        for layer in layers:
            data = partitioned(layer, partition_fn)(*_arguments(layer, data))
        return data

    if private.is_watched() or not any(map(is_plain, states[0].values())):
        return one_by_one()
    stack = _Stack(layers, states, is_layer_pure)
    if not stack.columns:
        return one_by_one()
    return captured_or("scan_layers", lambda: stack.run(input_data, partition_fn), one_by_one)
