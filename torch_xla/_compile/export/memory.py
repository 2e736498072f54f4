"""Where tensors lie in memory, which decides what a write to one does to the others.

StableHLO knows only separate arrays, so sharing has to be worked into a program or around it.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import torch

from torch_xla._compat import private


@dataclasses.dataclass(frozen=True)
class View:
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    start: int = 0  # in bytes
    conj: bool = False
    neg: bool = False

    @staticmethod
    def of(tensor: torch.Tensor) -> "View":
        start = int(tensor.storage_offset()) * tensor.element_size()
        bits = tensor.is_conj(), tensor.is_neg()
        return View(tensor.dtype, tuple(tensor.shape), tensor.stride(), start, *bits)

    @property
    def end(self) -> int:
        if 0 in self.shape:
            return self.start
        steps = zip(self.shape, self.strides, strict=True)
        return self.start + (1 + sum((n - 1) * step for n, step in steps)) * self.dtype.itemsize

    def moved(self, distance: int) -> "View":
        return dataclasses.replace(self, start=self.start + distance)

    def packed(self) -> "View":
        """In memory of its own, with the dimensions in the same order."""
        like = torch.empty_strided(self.shape, self.strides, device="meta")
        return dataclasses.replace(self, strides=torch.empty_like(like).stride(), start=0)

    def is_plain(self) -> bool:
        """Whether it is contiguous, and shows its elements as they are stored."""
        like = torch.empty_strided(self.shape, self.strides, device="meta")
        return like.is_contiguous() and not self.conj and not self.neg

    def may_repeat(self) -> bool:
        """Whether it may show an element twice, as after `expand` or `unfold`."""
        reach = 0
        for stride, size in sorted(zip(self.strides, self.shape, strict=True)):
            if size > 1 and stride <= reach:
                return 0 not in self.shape
            reach += (size - 1) * stride
        return False

    def on(self, tensor: torch.Tensor) -> torch.Tensor:
        """This view of the storage of `tensor`."""
        place = self.start // self.dtype.itemsize, self.shape, self.strides
        view = tensor.new_empty(0, dtype=self.dtype).set_(tensor.untyped_storage(), *place)
        view = view.conj() if self.conj else view
        return private.negative_view(view) if self.neg else view


def fill(view: torch.Tensor, contents: torch.Tensor) -> None:
    """`copy_`, which also takes an expanded view."""
    once = tuple(slice(1 if stride == 0 else None) for stride in view.stride())
    view[once].copy_(contents[once])


def from_the_start(views: Sequence[View]) -> list[View]:
    """Moved together to the start of their memory, as far as their types allow."""
    first = min(view.start for view in views)
    first -= first % max(view.dtype.itemsize for view in views)
    return [view.moved(-first) for view in views]


def in_one_storage(views: Sequence[View], contents: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Copies of `contents` that lie as `views` say."""
    dtype = min((view.dtype for view in views), key=lambda dtype: dtype.itemsize)
    widest = max(view.dtype.itemsize for view in views)
    size = -(-max(view.end for view in views) // widest) * widest
    storage = contents[0].new_empty(size // dtype.itemsize, dtype=dtype)
    tensors = [view.on(storage) for view in views]
    for tensor, values in zip(tensors, contents, strict=True):
        fill(tensor, values)
    return tensors


def located(tensor: torch.Tensor) -> tuple[Any, View]:
    """Which memory it is in, and where. On the CPU, several storages can show the same bytes."""
    address, view = tensor.untyped_storage().data_ptr(), View.of(tensor)
    return ("cpu", view.moved(address)) if tensor.is_cpu else ((tensor.device, address), view)


def _interleave(first: View, second: View) -> bool:
    """Whether two views whose ranges meet, such as two columns, still have no byte in common."""
    start = min(first.start, second.start)
    unit = math.gcd(first.dtype.itemsize, second.dtype.itemsize, first.start - second.start)
    used = torch.zeros((max(first.end, second.end) - start) // unit, dtype=torch.bool, device="cpu")

    def units_of(view: View) -> torch.Tensor:
        width = view.dtype.itemsize // unit
        strides = [*(stride * width for stride in view.strides), 1]
        return used.as_strided((*view.shape, width), strides, (view.start - start) // unit)

    units_of(first).fill_(True)
    return not units_of(second).any()


def overlap(first: tuple[Any, View], second: tuple[Any, View]) -> bool:
    (memory, a), (other, b) = first, second
    return memory == other and max(a.start, b.start) < min(a.end, b.end) and not _interleave(a, b)


Group = tuple[tuple[int, View], ...]  # tensors by number, and how they lie in one storage


def overlapping(places: dict[int, tuple[Any, View]], written: Sequence[int]) -> tuple[Group, ...]:
    """The groups in which a write to one tensor shows in another."""
    groups: list[set[int]] = []
    for i in sorted(places.keys() & written):
        group = {i} | {j for j in places if j != i and overlap(places[i], places[j])}
        group = group.union(*(other for other in groups if other & group))
        groups = [*(other for other in groups if not other & group), group]
    members = [sorted(group) for group in groups if len(group) > 1]
    return tuple(
        tuple(zip(group, from_the_start([places[i][1] for i in group]), strict=True))
        for group in members
    )
