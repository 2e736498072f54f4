"""The verdict as one screen of text."""

import textwrap

from torch_xla._report.advice import advice
from torch_xla._report.figures import Figures, short_line

_WIDTH = 100
_MOST_OPS, _MOST_READS = 5, 2


def printable(text: str) -> str:
    """A name from the user's program must not steer a terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def graphs(run: Figures) -> str:
    ordered = sorted(run.graphs.items(), key=lambda each: -each[1])
    return "; ".join(f"{count:,} {why}" for why, count in ordered) or "none"


def _row(run: Figures, seconds: float, what: str) -> str:
    row = f"{seconds:8.2f} s {run.share(seconds):4.0%}  {printable(what)}"
    return row if len(row) <= _WIDTH else f"{row[: _WIDTH - 3]}..."


def _paragraph(text: str) -> list[str]:
    return textwrap.wrap(printable(text), _WIDTH, initial_indent="  ", subsequent_indent="    ")


def verdict(run: Figures) -> str:
    lines = [f"torch_xla: {run.seconds:.2f} s, {run.recorded:,} ops", "Where the time went"]
    lines += [_row(run, seconds, part) for part, seconds in run.parts.items()]
    if reads := run.reads():
        waited, count = sum(stop.seconds for stop in reads), sum(stop.times for stop in reads)
        lines.append(f"Of that, {waited:.2f} s in {count:,} reads, which wait for what they need")
        lines += [
            _row(
                run,
                stop.seconds,
                f"{stop.times:,} at {short_line(stop.location)} {stop.op}".strip(),
            )
            for stop in reads[:_MOST_READS]
        ]
    if run.ops:
        lines.append("The dearest ops, some of which ran beside Python")
    for op in run.ops[:_MOST_OPS]:
        lines.append(_row(run, op.seconds, str(op)))
        lines.append(f"{'':17}at {printable(short_line(op.dearest.location))} ({op.way})")
    lines += ["Graphs", *_paragraph(graphs(run)), "What would gain most"]
    lines += [line for change in advice(run) for line in _paragraph(change)]
    return "\n".join(lines)
