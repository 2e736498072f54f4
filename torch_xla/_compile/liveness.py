"""Which parts of a scan's backward pass the CPU would run.

Autograd skips what leads only to results that the loss does not use. A body is traced before that
is known, so it gives those results a gradient of zero. That alone would not do: zero times an
infinite derivative is NaN, and an optimizer treats a zero gradient otherwise than none.
"""

import functools
import graphlib
import operator
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch.autograd.graph import get_gradient_edge


def any_of(flags: Sequence[torch.Tensor], places: Collection[int]) -> torch.Tensor:
    if not places:
        return torch.zeros_like(flags[0])
    return functools.reduce(operator.or_, (flags[i] for i in sorted(places)))


def _mask(
    flags: Sequence[torch.Tensor], ends: set[int], edges: set[int], grads: Sequence[Any], _: Any
) -> tuple[Any, ...]:
    is_live = any_of(flags, ends)
    return tuple(
        torch.where(is_live, grad, 0) if i in edges and grad is not None else grad
        for i, grad in enumerate(grads)
    )


class Reach:
    """For each node of a body's autograd graph, the `ends` that it leads to."""

    def __init__(self, ends: Sequence[torch.Tensor]) -> None:
        self._ends: dict[Any, set[int]] = defaultdict(set)
        for i, end in enumerate(ends):
            if end.requires_grad:
                self._ends[get_gradient_edge(end).node].add(i)
        sources: dict[Any, list[Any]] = {}
        waiting = list(self._ends)
        while waiting:
            if (node := waiting.pop()) not in sources:
                sources[node] = [source for source, _ in node.next_functions if source is not None]
                waiting += sources[node]
        for node in reversed(list(graphlib.TopologicalSorter(sources).static_order())):
            for source in sources[node]:
                self._ends[source] |= self._ends[node]

    def of(self, leaf: torch.Tensor) -> set[int]:
        return self._ends.get(get_gradient_edge(leaf).node, set())

    def mask(self, flags: Sequence[torch.Tensor]) -> None:
        """From now on, gradients come only from the ends whose flags are true."""
        for node, ends in self._ends.items():
            edges = {
                i
                for i, (source, _) in enumerate(node.next_functions)
                if source is not None
                and (hasattr(source, "variable") or self._ends[source] != ends)
            }
            if edges:
                node.register_hook(functools.partial(_mask, flags, ends, edges))


def ever_live(used: set[int], carries: Sequence[set[int]], length: int) -> set[int]:
    """The ends that get a gradient in some round. The first ends are the new `carries`."""
    live = set(used)
    for _ in range(min(length - 1, len(carries))):
        live |= {i for i, ends in enumerate(carries) if ends & live}
    return live


def ever_differentiable(
    carries: Sequence[set[int]], at_first: Collection[int], others: set[int]
) -> set[int]:
    """The ends that follow from the carries `at_first`, or from the ends `others`."""
    found = others.union(*(carries[i] for i in at_first))
    for _ in carries:
        found = found.union(*(ends for i, ends in enumerate(carries) if i in found))
    return found
