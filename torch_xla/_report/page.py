"""The verdict as a page with two charts. It has no script, and loads nothing."""

import html
import statistics
from collections.abc import Iterable, Sequence

from torch_xla._report import figures, text
from torch_xla._report.advice import advice
from torch_xla._report.figures import Figures, short_line

_COLOURS = dict(
    zip(figures.ACTIVITIES, ("#9aa5b1", "#cc79a7", "#0072b2", "#009e73", "#e69f00"), strict=True)
)
_WIDTH, _HEIGHT, _MARGIN = 880, 140, 64
_STYLE = """
:root { color-scheme: light dark }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em }
h2 { font-size: 1.1em; margin: 1.6em 0 .4em }
table { border-collapse: collapse; width: 100% }
td, th { text-align: left; vertical-align: top; padding: .2em .6em; border-top: 1px solid #8884 }
td:nth-child(3) { overflow-wrap: anywhere }
span { white-space: nowrap }
td:nth-child(-n+2), th:nth-child(-n+2) { text-align: right; white-space: nowrap; width: 4em }
svg { width: 100%; font-size: 12px; fill: currentColor }
i { display: inline-block; width: .8em; height: .8em; margin: 0 .3em 0 1em }
"""


def _escaped(value: object) -> str:
    return html.escape(text.printable(str(value)))


def _table(
    run: Figures, heads: Sequence[str], rows: Iterable[tuple[float, Sequence[object]]]
) -> str:
    def row(tag: str, cells: Iterable[object]) -> str:
        return f"<tr>{''.join(f'<{tag}>{_escaped(cell)}</{tag}>' for cell in cells)}</tr>"

    body = [row("td", [f"{time:.2f} s", f"{run.share(time):.0%}", *rest]) for time, rest in rows]
    return f"<table>{row('th', ['Time', 'Share', *heads])}{''.join(body)}</table>"


def _chart(title: str, marks: str, top: str, bottom: str, last: str) -> str:
    box = f"{-_MARGIN} -8 {_WIDTH + _MARGIN + 4} {_HEIGHT + 28}"
    return f"""<svg role="img" aria-label="{title}" viewBox="{box}">
{marks}<path d="M0 0V{_HEIGHT}H{_WIDTH}" fill="none" stroke="#888"/>
<g text-anchor="end"><text x="-6" y="4">{top}</text><text x="-6" y="{_HEIGHT}">{bottom}</text>
<text x="{_WIDTH}" y="{_HEIGHT + 16}">{last}</text></g></svg>"""


def _timeline(run: Figures) -> str:
    """Each activity is an area from the bottom, over which those below it are painted."""
    step, areas = _WIDTH * run.slice_seconds / run.seconds, []
    for count, colour in reversed(list(enumerate(_COLOURS.values(), 1))):
        shares = (sum(each[:count]) / (sum(each) or 1) for each in run.slices)
        edge = "".join(
            f"V{_HEIGHT * (1 - share):.1f}H{min((i + 1) * step, _WIDTH):.1f}"
            for i, share in enumerate(shares)
        )
        areas.append(f'<path d="M0 {_HEIGHT}{edge}V{_HEIGHT}" fill="{colour}"/>')
    legend = " ".join(
        f'<span><i style="background:{colour}"></i>{name}</span>'
        for name, colour in _COLOURS.items()
    )
    return (
        f"{_chart('Timeline', ''.join(areas), '100%', '0', f'{run.seconds:.1f} s')}<p>{legend}</p>"
    )


def _steps(run: Figures) -> str:
    mark, times = run.steps()
    if not times:
        return "<p>The run has no step that repeats.</p>"
    median = statistics.median(times)
    top = min(max(times), 4 * median)
    group = -(-len(times) // _WIDTH)
    means = [statistics.fmean(times[i : i + group]) for i in range(0, len(times), group)]
    edge = "".join(
        f"V{_HEIGHT * (1 - min(time / top, 1)):.1f}H{(i + 1) * _WIDTH / len(means):.1f}"
        for i, time in enumerate(means)
    )
    bars = f'<path d="M0 {_HEIGHT}{edge}V{_HEIGHT}" fill="#0072b2"/>'
    return (
        f"{_chart('Step times', bars, f'{1e3 * top:.3g} ms', '0', f'step {len(times):,}')}"
        f"<p>From one {_escaped(mark)} to the next. The median is {1e3 * median:.3g} ms, and the "
        f"longest {1e3 * max(times):.0f} ms.</p>"
    )


def page(run: Figures) -> str:
    ops = [
        (
            op.seconds,
            [
                op,
                f"{sum(each.times for each in op.calls):,}",
                short_line(op.dearest.location),
                op.way,
            ],
        )
        for op in run.ops[:25]
    ]
    reads = [
        (stop.seconds, [f"{stop.times:,}", short_line(stop.location), stop.op])
        for stop in run.reads()[:10]
    ]
    sections = {
        "What would gain most": "".join(f"<p>{_escaped(change)}</p>" for change in advice(run)),
        "Where the time went": _table(
            run, ["Part"], ((time, [part]) for part, time in run.parts.items())
        ),
        "Timeline": _timeline(run),
        "Step times": _steps(run),
        "The dearest ops": _table(run, ["Op", "Calls", "Line", "Ran as"], ops),
        "Waiting for reads": _table(run, ["Reads", "Line", "Op that ran at once"], reads),
        "Graphs": f"<p>{_escaped(text.graphs(run))}</p>",
    }
    body = "\n".join(f"<h2>{title}</h2>\n{content}" for title, content in sections.items())
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>torch_xla report</title><style>{_STYLE}</style>
<h1>{run.seconds:.2f} s, {run.recorded:,} ops on xla</h1>
{body}
</html>
"""
