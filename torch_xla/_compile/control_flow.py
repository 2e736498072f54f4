"""`torch.cond` and `torch.while_loop` as single ops."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch

from torch_xla._compat import private
from torch_xla._compat.private import cond_op, cond_op_dense, while_loop_dense, while_loop_op
from torch_xla._compile.capture import (
    Body,
    NotCapturable,
    captured_or,
    capturing,
    have_same_types,
    is_plain,
    placeholder,
)

_Function = Callable[..., Any]
_Tensors = Sequence[torch.Tensor]


def _trace(
    function: _Function, device: torch.device, carried: _Tensors, others: Sequence[Any]
) -> tuple[Body, Any]:
    """Also gives what the function returned: tensors with no values, but with the right form."""
    arguments = [placeholder(tensor) for tensor in carried]
    with capturing(device, arguments) as capture:
        given = _laid_out_like(arguments, carried)
        returned = function(*given, *others)
        results = _as_list(returned)
        if any(map(capture.has_written, [*arguments, *given])):
            raise NotCapturable("writes to its arguments")
        if torch.is_grad_enabled() and any(is_plain(r) and r.requires_grad for r in results):
            raise NotCapturable("needs gradients")
        return Body.of(capture, results), returned


def _as_list(returned: Any) -> list[Any]:
    return list(returned) if isinstance(returned, tuple | list) else [returned]


def _laid_out_like(tensors: _Tensors, examples: _Tensors) -> list[torch.Tensor]:
    """A traced graph may take views that only the examples' strides allow."""
    return [
        tensor if like.is_contiguous() else torch.empty_like(like).copy_(tensor)
        for tensor, like in zip(tensors, examples, strict=True)
    ]


def _from_the_start(value: Any) -> Any:
    """Where a view starts is part of a body, so each slice of a data set would make a new one."""
    return value.clone() if is_plain(value) and value.storage_offset() != 0 else value


def captured_while(
    test: _Function,
    body: _Function,
    carried: Sequence[Any],
    others: Sequence[Any],
    watch: Callable[..., contextlib.AbstractContextManager[None]] | None = None,
) -> tuple[torch.Tensor, ...]:
    """`watch` looks for side effects, of which the graphs that Dynamo makes have none."""
    if not carried or not all(map(is_plain, carried)):
        raise NotCapturable("carries something other than xla tensors")
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in carried):
        raise NotCapturable("needs gradients")
    device, others = carried[0].device, [_from_the_start(other) for other in others]
    with watch(test, body, *others) if watch else contextlib.nullcontext():
        traced_test, truth = _trace(test, device, carried, others)
        if not is_plain(truth) or truth.numel() != 1:
            raise NotCapturable("has a condition that is not a tensor with one element")
        traced_body, returned = _trace(body, device, carried, others)
        if not have_same_types(_as_list(returned), carried):
            raise NotCapturable("changes the shapes or types of what it carries")
    with torch.no_grad():
        results = torch.ops.lazuli.while_loop(
            [*carried, *traced_test.closure, *traced_body.closure],
            traced_test.numbers + traced_body.numbers,
            traced_test.id,
            traced_body.id,
            len(carried),
        )
        return tuple(_laid_out_like(results, carried))


def _captured_cond(
    truth: torch.Tensor, if_true: _Function, if_false: _Function, operands: Sequence[Any]
) -> Any:
    operands = [_from_the_start(operand) for operand in operands]
    first, returned = _trace(if_true, truth.device, [], operands)
    second, other = _trace(if_false, truth.device, [], operands)
    if not have_same_types(_as_list(returned), _as_list(other)):
        raise NotCapturable("gives other shapes or types in one branch than in the other")
    results = torch.ops.lazuli.cond(
        truth, first.closure + second.closure, first.numbers + second.numbers, first.id, second.id
    )
    results = _laid_out_like(results, _as_list(returned))
    return tuple(results) if isinstance(returned, tuple | list) else results[0]


def _cond(truth: Any, if_true: _Function, if_false: _Function, operands: Sequence[Any]) -> Any:
    given = truth, if_true, if_false, operands
    if not is_plain(truth) or private.is_watched():
        return cond_op_dense(*given)
    return captured_or("torch.cond", lambda: _captured_cond(*given), lambda: cond_op_dense(*given))


def _while_loop(*given: Any, **options: Any) -> Any:
    if options or private.is_watched():
        return while_loop_dense(*given, **options)
    return captured_or(
        "torch.while_loop", lambda: captured_while(*given), lambda: while_loop_dense(*given)
    )


def install() -> None:
    cond_op.py_impl(torch.DispatchKey.XLA)(_cond)
    while_loop_op.py_impl(torch.DispatchKey.XLA)(_while_loop)
