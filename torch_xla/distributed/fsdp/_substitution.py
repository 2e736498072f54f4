"""Putting whole parameters in the place of their shards, for a forward pass and its repetitions."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.utils.checkpoint import CheckpointFunction

from torch_xla._compat import distributed as compat
from torch_xla._compat import private
from torch_xla._compat.wrapping import Function

Place = tuple[nn.Module, str]
_Tensors = Sequence[torch.Tensor]


class _Substitution(NamedTuple):
    places: Sequence[Place]
    tensors: _Tensors
    get_again: Callable[[], _Tensors]


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.active: list[_Substitution] = []


_state = _ThreadState()


@contextlib.contextmanager
def substituted(
    places: Sequence[Place], tensors: _Tensors, get_again: Callable[[], _Tensors] | None = None
) -> Iterator[None]:
    """`get_again` gives the same values later, so that nobody has to keep `tensors`."""
    _adapt_checkpointing()
    before = [private.own_parameters(owner)[name] for owner, name in places]
    for (owner, name), tensor in zip(places, tensors, strict=True):
        private.own_parameters(owner)[name] = tensor
    _state.active.append(_Substitution(places, tensors, get_again or (lambda: tensors)))
    try:
        yield
    finally:
        _state.active.pop()
        for (owner, name), shard in zip(places, before, strict=True):
            private.own_parameters(owner)[name] = shard


def _with_whole_parameters(run_again: Function) -> Function:
    needs = [(s.places, [x.requires_grad for x in s.tensors], s.get_again) for s in _state.active]

    def run(*args: Any, **kwargs: Any) -> Any:
        with contextlib.ExitStack() as scope:
            for places, flags, get_again in needs:
                pairs = zip(get_again(), flags, strict=True)
                whole = [tensor.detach().requires_grad_(flag) for tensor, flag in pairs]
                scope.enter_context(substituted(places, whole))
            return run_again(*args, **kwargs)

    return run if needs else run_again


def _checkpoint_with_reentry(cls: Any, function: Function, preserves_rng: bool, *args: Any) -> Any:
    """The whole parameters become arguments, so that their gradients find their way back."""
    apply = super(CheckpointFunction, cls).apply
    if not _state.active:
        return apply(function, preserves_rng, *args)
    # Inside another checkpoint a place is there twice, and the later tensor holds.
    latest = {p: x for s in _state.active for p, x in zip(s.places, s.tensors, strict=True)}
    places = list(latest)
    count = len(args)

    def run(*inputs: Any) -> Any:
        with substituted(places, inputs[count:]):
            return function(*inputs[:count])

    return apply(run, preserves_rng, *args, *latest.values())


@functools.cache
def _adapt_checkpointing() -> None:
    """A checkpointed function runs again after the shards are back in their places."""
    compat.wrap_recomputations(_with_whole_parameters)
    CheckpointFunction.apply = classmethod(_checkpoint_with_reentry)  # type: ignore[assignment, method-assign]
