"""Loops whose number of rounds is decided on the device."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from torch_xla._compat import private
from torch_xla._compile.capture import captured_or, is_plain
from torch_xla._compile.control_flow import captured_while
from torch_xla._compile.python_state import unchanged


def _as_tuple(returned: Any) -> tuple[Any, ...]:
    return tuple(returned) if isinstance(returned, tuple | list) else (returned,)


def while_loop(
    cond_fn: Callable[..., Any],
    body_fn: Callable[..., Any],
    carried_inputs: Sequence[Any],
    additional_inputs: Sequence[Any] | None = None,
) -> tuple[Any, ...]:
    """While `cond_fn(*carried, *additional)`, does `carried = body_fn(*carried, *additional)`.

    Both functions are traced once. Unlike `torch.while_loop`, this does not go through Dynamo.
    """
    others = additional_inputs or ()

    def stepwise() -> tuple[Any, ...]:
        carried = tuple(carried_inputs)
        while cond_fn(*carried, *others):
            carried = _as_tuple(body_fn(*carried, *others))
        return carried

    if private.is_watched() or not any(map(is_plain, carried_inputs)):
        return stepwise()
    results: tuple[Any, ...] = captured_or(
        "while_loop",
        lambda: captured_while(cond_fn, body_fn, carried_inputs, others, unchanged),
        stepwise,
    )
    return results


def fori_loop(
    lower: torch.Tensor | int,
    upper: torch.Tensor | int,
    body_fun: Callable[..., Any],
    *input_value: torch.Tensor,
) -> tuple[Any, ...]:
    """Does `values = body_fun(*values)` `upper - lower` times, or never if that is negative.

    Returns the number of rounds that are left, followed by the values. The bounds are inputs of
    the program, so other bounds need no other compilation.
    """
    if not input_value:
        raise ValueError("fori_loop needs at least one value to carry.")
    left, device = upper - lower, input_value[0].device
    return while_loop(
        lambda left, *_: left > 0,
        lambda left, *values: (left - 1, *_as_tuple(body_fun(*values))),
        (
            left.to(device)
            if isinstance(left, torch.Tensor)
            else torch.full((), left, device=device),
            *input_value,
        ),
    )
