"""How `scan` traces its body, and differentiates it.

The body runs once on placeholders, with autograd on. Its backward pass runs once too, in a capture
of its own. What that reads of the forward pass is stacked by the forward loop, and a second loop
goes through the stacks from the end.
"""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.utils.checkpoint
from torch.overrides import TorchFunctionMode

from torch_xla import _XLAC
from torch_xla._compat import private
from torch_xla._compat.private import pytree
from torch_xla._compile import liveness
from torch_xla._compile.capture import (
    Body,
    NotCapturable,
    capturing,
    have_same_types,
    is_plain,
    placeholder,
)

_Tensors = list[torch.Tensor]
_Step = Callable[[Any, Any], tuple[Any, Any]]


class _Tree:
    """The tensors in a nested structure, and the way back. None stays where it is."""

    def __init__(self, tree: Any) -> None:
        leaves, self.spec = pytree.tree_flatten(tree)
        self.is_none = [leaf is None for leaf in leaves]
        self.tensors: _Tensors = [leaf for leaf in leaves if leaf is not None]
        if not all(map(is_plain, self.tensors)):
            raise NotCapturable("takes or returns something other than plain xla tensors")

    def with_tensors(self, tensors: Iterable[torch.Tensor]) -> Any:
        rest = iter(tensors)
        return self.spec.unflatten([None if is_none else next(rest) for is_none in self.is_none])


class _Sources(TorchFunctionMode):
    """Where the body's autograd graph starts. It gives each tensor from outside that needs a
    gradient a stand-in, so that tracing the backward pass stays out of the graph around the loop.
    """

    def __init__(self, capture: _XLAC._Capture) -> None:
        super().__init__()
        self._capture = capture
        self._stand_ins: dict[int, torch.Tensor] = {}
        self._start = private.next_autograd_number()
        self._leaves: dict[int, torch.Tensor] = {}  # by the id of the stand-in
        self.outer: _Tensors = []
        self.is_paused = False

    def make(self, tensor: torch.Tensor) -> torch.Tensor:
        """Shows the same memory. It is no leaf, as autograd would refuse writes to one."""
        leaf = tensor.detach().requires_grad_()
        stand_in: torch.Tensor = _Alias.apply(leaf)
        self._leaves[id(stand_in)] = leaf
        self._stand_ins[id(stand_in)] = stand_in
        return stand_in

    def leaf_of(self, tensor: torch.Tensor) -> torch.Tensor:
        return self._leaves[id(self._stand_ins[id(tensor)])]

    def _is_inner(self, node: Any) -> bool:
        return not hasattr(node, "variable") and node._sequence_nr() >= self._start

    def substitute(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self.substitute, value))
        if not is_plain(value) or not value.requires_grad or not torch.is_grad_enabled():
            return value
        if id(value) not in self._stand_ins:
            if self._capture.owns(value) or (value.grad_fn and self._is_inner(value.grad_fn)):
                return value
            self.outer.append(value)
            self._stand_ins[id(value)] = self.make(value)
        return self._stand_ins[id(value)]

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if self.is_paused or torch.compiler.is_dynamo_compiling():
            return func(*args, **(kwargs or {}))
        kwargs = {name: self.substitute(value) for name, value in (kwargs or {}).items()}
        return func(*map(self.substitute, args), **kwargs)

    def check_closed(self, results: _Tensors) -> None:
        ours = {id(leaf) for leaf in self._leaves.values()}
        waiting, seen = [result.grad_fn for result in results], set()
        while waiting:
            node: Any = waiting.pop()
            if node is None or node in seen or id(getattr(node, "variable", None)) in ours:
                continue
            if not self._is_inner(node):
                raise NotCapturable("gives an autograd.Function a tensor from outside")
            seen.add(node)
            waiting.extend(source for source, _ in node.next_functions)


@contextlib.contextmanager
def _pausing_enclosing_scan() -> Iterator[Callable[[Any], Any]]:
    """Only the innermost scan makes stand-ins. Gives the way to ask the next one for its own."""
    modes = private.function_modes()
    enclosing = next((m for m in modes if isinstance(m, _Sources) and not m.is_paused), None)
    if enclosing is None:
        yield lambda tensors: tensors
        return
    enclosing.is_paused = True
    try:
        yield enclosing.substitute
    finally:
        enclosing.is_paused = False


class _Alias(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.data

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> torch.Tensor:
        return grad


def _pack(tensor: torch.Tensor) -> tuple[torch.Tensor, int]:
    return tensor.detach(), private.version_of(tensor)


def _unpack(packed: tuple[torch.Tensor, int]) -> torch.Tensor:
    if private.version_of(packed[0]) != packed[1]:
        raise NotCapturable("overwrites a tensor that its gradient needs")
    return packed[0]


def _is_differentiable(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


@dataclass
class _Backward:
    """Carries the carries' gradients, the sums for the tensors from outside, and flags for which
    ends have a gradient; scans over the gradients of the `y`s; gives those of the `x`s. The ends
    are the carries and `y`s that may have one."""

    body: Body
    carries: list[int]  # the ones with a gradient; likewise the next three
    outer: list[int]
    xs: list[int]
    ys: list[int]
    reach: list[set[int]]  # the ends that each of `carries`, `outer` and `xs` leads to
    flag_count: int  # 0 if there is only one end
    residuals: list[int]  # the places in the closure that change from round to round
    slices: dict[int, int]  # those that are an `x`, and which


@dataclass
class _Loop:
    length: int
    carried: int
    scanned: int
    ys: _Tree
    written: list[int]  # the `x`s whose new values are stacked after the `y`s, before the residuals
    outer: _Tensors
    body: Body
    backward: _Backward | None

    @torch.no_grad()
    def run(self, operands: Sequence[torch.Tensor]) -> _Tensors:
        end = self.carried + self.scanned
        results: _Tensors = torch.ops.lazuli.scan(
            [*operands[:end], *self.body.closure],
            self.body.numbers,
            self.body.id,
            self.length,
            self.carried,
            list(range(self.carried, end)),
            False,
        )
        return results


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, loop: _Loop, *operands: torch.Tensor) -> tuple[torch.Tensor, ...]:
        assert loop.backward is not None
        results = loop.run(operands)
        end = loop.carried + len(loop.ys.tensors) + len(loop.written)
        plan = loop.backward
        stacks = dict(zip(plan.residuals, results[end:], strict=True))
        stacks |= {place: operands[loop.carried + i] for place, i in plan.slices.items()}
        ctx.save_for_backward(*(stacks.get(i, same) for i, same in enumerate(plan.body.closure)))
        plan.body.closure.clear()  # so that the backward pass frees them
        ctx.plan, ctx.counts = plan, (loop.length, loop.carried, loop.scanned)
        ctx.outer = [(like.shape, like.dtype) for like in operands[loop.carried + loop.scanned :]]
        operand_places = [*plan.carries, *(loop.carried + loop.scanned + i for i in plan.outer)]
        ctx.starts = operand_places + [loop.carried + i for i in plan.xs]
        ends = [*plan.carries, *(loop.carried + i for i in plan.ys)]
        ctx.ends = {i: (results[i].shape, results[i].dtype) for i in ends}
        ctx.set_materialize_grads(False)

        count = len(plan.carries)
        at_first = [n for n, i in enumerate(plan.carries) if operands[i].requires_grad]
        others = set[int]().union(*plan.reach[count:])
        found = liveness.ever_differentiable(plan.reach[:count], at_first, others)
        moving = {i for n, i in enumerate(ctx.ends) if n in found}
        ctx.mark_non_differentiable(*(results[i] for i in range(end) if i not in moving))
        return tuple(results[:end])

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise NotImplementedError(
                "scan has no second derivatives, which create_graph=True asks for. "
                "Use a Python loop."
            )
        plan: _Backward = ctx.plan
        length, carried, scanned = ctx.counts
        like = next((grad for grad in grads if grad is not None), None)
        if like is None:
            return tuple(None for _ in range(1 + carried + scanned + len(ctx.outer)))
        used = {n for n, i in enumerate(ctx.ends) if grads[i] is not None}
        seeds = [
            like.new_zeros(shape, dtype=dtype) if grads[i] is None else grads[i]
            for i, (shape, dtype) in ctx.ends.items()
        ]
        count = len(plan.carries)
        sums = [like.new_zeros(shape, dtype=dtype) for shape, dtype in ctx.outer]
        flags = [like.new_full((), n in used, dtype=torch.bool) for n in range(plan.flag_count)]
        state = seeds[:count] + sums + flags
        arguments = state + seeds[count:]
        moving = [*plan.residuals, *plan.slices]
        results = torch.ops.lazuli.scan(
            [*arguments, *ctx.saved_tensors],
            plan.body.numbers,
            plan.body.id,
            length,
            len(state),
            [*range(len(state), len(arguments)), *(len(arguments) + place for place in moving)],
            True,
        )
        of_starts = results[:count] + [results[count + i] for i in plan.outer]
        of_starts += results[len(state) :]
        live = liveness.ever_live(used, plan.reach[:count], length)
        found = {
            start: grad
            for start, grad, ends in zip(ctx.starts, of_starts, plan.reach, strict=True)
            if ends & live
        }
        return None, *(found.get(i) for i in range(carried + scanned + len(ctx.outer)))


def _gradients(ends: _Tensors, leaves: _Tensors, seeds: _Tensors) -> Sequence[Any]:
    live = [i for i, end in enumerate(ends) if end.requires_grad]
    try:
        return torch.autograd.grad(
            [ends[i] for i in live], leaves, [seeds[i] for i in live], allow_unused=True
        )
    except RuntimeError as error:  # which the program may never meet, if it asks for less
        raise NotCapturable(f"has a backward pass that cannot be traced ({error})") from None


def _trace_backward(
    forward: _XLAC._Capture,
    sources: _Sources,
    carries: _Tensors,
    xs: _Tensors,
    new_carries: _Tensors,
    ys: _Tensors,
) -> _Backward:
    moving_carries = [i for i, carry in enumerate(carries) if carry.requires_grad]
    moving_xs = [i for i, x in enumerate(xs) if x.requires_grad]
    moving_ys = [i for i, y in enumerate(ys) if y.requires_grad]
    ends = [new_carries[i] for i in moving_carries] + [ys[i] for i in moving_ys]
    starts = [carries[i] for i in moving_carries] + sources.outer + [xs[i] for i in moving_xs]
    seeds = [placeholder(end) for end in ends]
    sums = [placeholder(tensor) for tensor in sources.outer]
    count, device = len(moving_carries), xs[0].device
    leaves, reach = [sources.leaf_of(start) for start in starts], liveness.Reach(ends)
    reached = [reach.of(leaf) for leaf in leaves]
    flags = [torch.empty((), dtype=torch.bool, device=device) for _ in ends if len(ends) > 1]
    if flags:
        reach.mask(flags)

    with (
        capturing(device, seeds[:count] + sums + flags + seeds[count:]) as capture,
        torch.autocast("xla", enabled=False),
    ):
        grads = _gradients(ends, leaves, seeds)
        of_outer, of_xs = grads[count : count + len(sums)], grads[count + len(sums) :]
        body = Body.of(
            capture,
            [torch.zeros_like(seeds[i]) if grads[i] is None else grads[i] for i in range(count)]
            + [
                total if grad is None else total + grad
                for total, grad in zip(sums, of_outer, strict=True)
            ]
            + [
                liveness.any_of(flags, reached[i]) if i < count else flag
                for i, flag in enumerate(flags)
            ]
            + [grad for grad in of_xs if grad is not None],
        )

    unwritten = {_XLAC._value_id(x): i for i, x in enumerate(xs) if not forward.has_written(x)}
    inner = {i: _XLAC._value_id(t) for i, t in enumerate(body.closure) if forward.owns(t)}
    return _Backward(
        body,
        moving_carries,
        [i for i, grad in enumerate(of_outer) if grad is not None],
        [i for i, grad in zip(moving_xs, of_xs, strict=True) if grad is not None],
        moving_ys,
        [found for i, found in enumerate(reached) if i < count or grads[i] is not None],
        len(flags),
        [place for place, value in inner.items() if value not in unwritten],
        {place: unwritten[value] for place, value in inner.items() if value in unwritten},
    )


def partitioned(fn: Callable[..., Any], partition_fn: object) -> Callable[..., Any]:
    """Partitioners other than PyTorch's default exist to save memory, as a checkpoint does."""
    if partition_fn is None or getattr(partition_fn, "__name__", "") == "default_partition":
        return fn
    return functools.partial(torch.utils.checkpoint.checkpoint, fn, use_reentrant=False)


def _trace(fn: _Step, first: _Tree, stacked: _Tree, length: int) -> _Loop:
    operands = first.tensors + stacked.tensors
    carries = [placeholder(tensor) for tensor in first.tensors]
    xs = [placeholder(tensor, tensor.shape[1:]) for tensor in stacked.tensors]

    with (
        capturing(xs[0].device, carries + xs) as capture,
        torch.autograd.graph.saved_tensors_hooks(_pack, _unpack),  # hides those around the loop
    ):
        sources = _Sources(capture)
        if torch.is_grad_enabled():
            carries = [sources.make(c) if _is_differentiable(c) else c for c in carries]
            xs = [
                sources.make(x) if stack.requires_grad else x
                for x, stack in zip(xs, stacked.tensors, strict=True)
            ]
        with sources:
            new_carry, y = fn(first.with_tensors(carries), stacked.with_tensors(xs))
        last, ys = _Tree(new_carry), _Tree(y)
        last.tensors, ys.tensors = sources.substitute((last.tensors, ys.tensors))
        is_same = (last.spec, last.is_none) == (first.spec, first.is_none)
        if not is_same or not have_same_types(last.tensors, carries):
            raise NotCapturable("changes the structure, shapes or types of the carry")
        written = [i for i, x in enumerate(xs) if capture.has_written(x)]
        if any(map(capture.has_written, carries)) or any(xs[i].requires_grad for i in written):
            raise NotCapturable("writes to the carry, or to an `x` that needs a gradient")

        backward, residuals = None, []
        needs_grad = bool(sources.outer) or any(tensor.requires_grad for tensor in operands)
        if any(result.requires_grad for result in last.tensors + ys.tensors):
            sources.check_closed(last.tensors + ys.tensors)
            if needs_grad:
                backward = _trace_backward(capture, sources, carries, xs, last.tensors, ys.tensors)
                residuals = [backward.body.closure[place] for place in backward.residuals]
        kept = ys.tensors + [xs[i] for i in written]
        body = Body.of(capture, last.tensors + kept + residuals)

    return _Loop(length, len(carries), len(xs), ys, written, sources.outer, body, backward)


def _check_writes_unseen(loop: _Loop, carries: _Tensors, xs: _Tensors) -> None:
    """The body writes to copies of the slices, which nothing else that it reads would show."""
    readers = Counter(map(_XLAC._value_id, carries + xs + loop.body.closure))
    if any(readers[_XLAC._value_id(xs[i])] > 1 or not xs[i].is_contiguous() for i in loop.written):
        raise NotCapturable("writes to an `x` that shares its memory or is not contiguous")


def captured_scan(
    fn: _Step, init: Any, xs: Any, length: int, tracing: contextlib.AbstractContextManager[None]
) -> tuple[Any, Any]:
    """`tracing` is entered around both passes, as a checkpoint runs part of `fn` in the second."""
    with _pausing_enclosing_scan() as from_outside:
        first, stacked = _Tree(init), _Tree(xs)
        with tracing:
            loop = _trace(fn, first, stacked, length)
            _check_writes_unseen(loop, first.tensors, stacked.tensors)
        operands = from_outside(first.tensors + stacked.tensors + loop.outer)
        results = loop.run(operands) if loop.backward is None else _Scan.apply(loop, *operands)
    end = loop.carried + len(loop.ys.tensors)
    for i, contents in zip(loop.written, results[end:], strict=True):
        stacked.tensors[i].copy_(contents)
    return first.with_tensors(results), loop.ys.with_tensors(results[loop.carried :])
