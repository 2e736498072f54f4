"""The changes that would gain most. Each is for the user's own code, with the time at stake."""

from collections.abc import Iterator

from torch_xla import _XLAC
from torch_xla._report import figures
from torch_xla._report.figures import Figures, short_line

_WORTH_SAYING = 0.1  # of the run
_RECORDING_SECONDS = 1e-5  # for one op, with the Python of a layer around it

_Advice = Iterator[tuple[float, str]]


def _on_compiling(run: Figures) -> _Advice:
    waited = run.parts[figures.COMPILING]
    prefix = "UnpaddedGraph/aten::"
    unpadded = [name.removeprefix(prefix) for name in run.counters if name.startswith(prefix)]
    if unpadded:
        yield (
            waited,
            f"Pad your inputs to a few fixed sizes: the device cannot do that for {unpadded[0]}.",
        )
    elif (_XLAC._text_setting("XLA_TIER") or "").lower() == "compiled":
        yield waited, "Unset XLA_TIER, so that only the graphs that repay it are compiled."
    elif run.counters.get("UncachedCompile") and _XLAC._cache_folder():
        yield waited, "Run it again: the programs are now on disk, and will be loaded from there."


def _on_reads(run: Figures) -> _Advice:
    """A read costs only what could otherwise have overlapped, or what it takes itself."""
    overlap = min(run.parts[figures.COMPILED], run.parts[figures.PYTHON])
    for stop in run.reads():
        if stop.times < 20 or not figures.is_users(stop.location) or stop.op:
            continue
        line = short_line(stop.location)
        if run.recorded < 8 * stop.times:
            yield (
                stop.seconds,
                f"{line} reads a value after every few ops. Read whole tensors, once.",
            )
        else:
            yield (
                min(overlap, stop.seconds),
                (
                    f"Read less often at {line}: keep the value in a tensor, and end each step "
                    "with torch_xla.sync(). Python can then record a step while the last one runs."
                ),
            )


def _on_small_ops(run: Figures) -> _Advice:
    if run.op_seconds < run.recorded * _RECORDING_SECONDS / 2:
        at_stake = min(run.recorded * _RECORDING_SECONDS, run.parts[figures.PYTHON])
        yield (
            at_stake,
            (
                "Do more in each op, by larger batches or fewer Python loops: "
                f"the {run.recorded:,} ops take longer to call than to run."
            ),
        )


def _on_types(run: Figures) -> _Advice:
    doubles = sum(each.seconds for each in run.calls if "f64[" in each.description)
    yield doubles / 2, "If float32 is precise enough, use it: float64 takes twice as long."
    streamed = sum(
        each.seconds
        for each in run.calls
        if each.op in ("aten::mm", "aten::addmm")
        and each.bytes_moved > max(3 * each.multiply_adds, 1 << 19)
        and "f32[" in each.description
    )
    yield (
        streamed / 2,
        (
            "Products of single rows wait for their weights to come from memory. "
            "Batch the requests, or, if that is precise enough, load the weights as bfloat16."
        ),
    )


def advice(run: Figures) -> list[str]:
    found = [
        each for rule in (_on_compiling, _on_reads, _on_small_ops, _on_types) for each in rule(run)
    ]
    best = sorted((each for each in found if run.share(each[0]) >= _WORTH_SAYING), reverse=True)
    if best:
        return [f"{change} (Up to {seconds:.1f} s.)" for seconds, change in best[:2]]
    if not run.recorded:
        return ["Nothing ran on the device."]
    outside = (
        run.parts[figures.STARTING] + run.parts[figures.PYTHON] - run.recorded * _RECORDING_SECONDS
    )
    reason = (
        "most of the time is spent outside the device, as in imports and loading data"
        if run.share(outside) > 0.5
        else "the time goes to the ops themselves and to the Python that calls them"
    )
    return [f"No change on the device's side would gain a tenth: {reason}."]
