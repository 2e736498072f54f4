"""The core's accounts, summed up."""

import itertools
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, NamedTuple, TypeVar

from torch_xla._core import callers

STARTING = "Before the first op (imports, loading)"
# In the order of the core's activities.
PYTHON, COPYING, COMPILED, FIRST_TIER, COMPILING = ACTIVITIES = (
    "Python, and recording ops",
    "Copying, for reads and uploads",
    "Waiting for compiled programs",
    "Waiting for the first tier",
    "Waiting for the compiler",
)
_WAYS = "first tier", "PyTorch's kernel", "compiled", "compiled, estimated"
_LINE = re.compile(r"(.*?)@(.*?):(\d+)(?: from .*?@(.*):(\d+))?", re.DOTALL)


class Calls(NamedTuple):
    op: str
    description: str
    location: str
    way: int
    times: int
    seconds: float
    bytes_moved: int
    multiply_adds: int


class Stop(NamedTuple):
    is_sync: bool
    op: str  # if one had to run at once
    location: str
    times: int
    seconds: float
    ends: list[float]


@dataclass
class Op:
    """All calls of one operator at one line."""

    calls: list[Calls]

    @property
    def seconds(self) -> float:
        return sum(each.seconds for each in self.calls)

    @property
    def dearest(self) -> Calls:
        return max(self.calls, key=lambda each: each.seconds)

    @property
    def way(self) -> str:
        return _WAYS[self.dearest.way]

    def __str__(self) -> str:
        others = len({each.description for each in self.calls}) - 1
        call = self.dearest.description.removeprefix("aten::")
        return f"{call} and {others} more shapes" if others else call


def is_users(location: str) -> bool:
    found = _LINE.fullmatch(location)
    return found is not None and callers.owner_of(found[2]) is callers.Owner.USER


def short_line(location: str) -> str:
    """The user's line first, then the library's that it led to."""
    found = _LINE.fullmatch(location)
    if found is None:
        return "no line of yours"
    inner = f"{PurePath(found[2]).name}:{found[3]}"
    return f"{PurePath(found[4]).name}:{found[5]}, through {inner}" if found[4] else inner


_Timed = TypeVar("_Timed", Calls, Stop)


def _within(seconds: float, timed: list[_Timed]) -> list[_Timed]:
    """Threads wait and work at the same time, so their times are scaled to fit the clock's."""
    total = sum(each.seconds for each in timed)
    if total <= seconds:
        return timed
    return [each._replace(seconds=each.seconds * seconds / total) for each in timed]


class Figures:
    """`parts` add up to `seconds`. `ops` also count what ran beside Python."""

    def __init__(
        self, accounts: Mapping[str, Any], counters: Mapping[str, int], updates: list[float]
    ) -> None:
        self.seconds: float = accounts["seconds"]
        self.recorded: int = accounts["ops"]
        self.slice_seconds: float = accounts["slice_seconds"]
        self.slices: list[list[float]] = accounts["slices"]
        self.graphs: dict[str, int] = {why: n for why, n in accounts["graphs"].items() if n}
        self.counters = counters
        self._updates = updates

        totals = dict(zip(ACTIVITIES, map(sum, zip(*self.slices, strict=True)), strict=True))
        before = self.slices[: int(accounts["first_op"] / self.slice_seconds)]
        starting = sum(each[0] for each in before)
        self.parts = {STARTING: starting, **totals, PYTHON: totals[PYTHON] - starting}

        stops = _within(self.seconds - totals[PYTHON], [Stop(*each) for each in accounts["stops"]])
        self.stops = sorted(stops, key=lambda stop: -stop.seconds)
        self.calls = _within(self.seconds - starting, [Calls(*each) for each in accounts["calls"]])
        by_line = defaultdict(list)
        for each in self.calls:
            by_line[each.op, each.location].append(each)
        self.ops = sorted(map(Op, by_line.values()), key=lambda op: -op.seconds)
        self.op_seconds = sum(op.seconds for op in self.ops)

    def share(self, seconds: float) -> float:
        return seconds / self.seconds

    def reads(self) -> list[Stop]:
        return [stop for stop in self.stops if not stop.is_sync]

    def steps(self) -> tuple[str, list[float]]:
        """What marks them, and the seconds of each."""
        marks = [("optimizer.step()", self._updates)]
        marks += [(short_line(stop.location), stop.ends) for stop in self.stops]
        name, ends = next((mark for mark in marks if len(mark[1]) > 2), ("", []))
        return name, [end - start for start, end in itertools.pairwise(ends)]
