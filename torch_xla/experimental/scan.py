"""A loop over the first dimension of tensors, whose body is traced and compiled once."""

import contextlib
import operator
from collections.abc import Callable
from typing import Any

import torch

from torch_xla._compat import private
from torch_xla._compat.private import pytree
from torch_xla._compile.capture import captured_or, is_plain
from torch_xla._compile.python_state import unchanged
from torch_xla._compile.scan import captured_scan, partitioned

_Step = Callable[[Any, Any], tuple[Any, Any]]


def _length_of(xs: Any) -> int:
    leaves = [leaf for leaf in pytree.tree_leaves(xs) if leaf is not None]
    if not leaves or not all(torch.is_tensor(leaf) and leaf.dim() > 0 for leaf in leaves):
        raise ValueError("scan needs `xs` to hold tensors, each with at least one dimension.")
    lengths = {leaf.shape[0] for leaf in leaves}
    if len(lengths) != 1 or 0 in lengths:
        raise ValueError(
            f"scan needs one length above 0 for all of `xs`, but got {sorted(lengths)}."
        )
    length: int = lengths.pop()
    return length


def _unrolled(fn: _Step, carry: Any, xs: Any, length: int) -> tuple[Any, Any]:
    ys = []
    for index in range(length):
        carry, y = fn(carry, pytree.tree_map_only(torch.Tensor, operator.itemgetter(index), xs))
        ys.append(y)
    return carry, pytree.tree_map(lambda *y: None if y[0] is None else torch.stack(y), *ys)


def scan(
    fn: _Step,
    init: Any,
    xs: Any,
    partition_fn: Callable[..., Any] | None = None,
    is_fn_pure: bool = False,
) -> tuple[Any, Any]:
    """Does `carry, y = fn(carry, x)` for each slice `x` of `xs`. Returns `carry` and all `y`.

    All of these are tensors, or lists, tuples and dicts of tensors. Gradients reach `init`, `xs`
    and the tensors that `fn` uses from outside.

    Any `partition_fn` but PyTorch's `default_partition` asks for less memory: the backward pass
    then keeps only the carries and computes the rest again. `is_fn_pure` promises that no round
    depends on what another did to Python's objects, which are then not watched.
    """
    length = _length_of(xs)
    fn = partitioned(fn, partition_fn)
    if private.is_watched() or not any(map(is_plain, pytree.tree_leaves(xs))):
        return _unrolled(fn, init, xs, length)
    results: tuple[Any, Any] = captured_or(
        "scan",
        lambda: captured_scan(
            fn, init, xs, length, contextlib.nullcontext() if is_fn_pure else unchanged(fn)
        ),
        lambda: _unrolled(fn, init, xs, length),
    )
    return results
