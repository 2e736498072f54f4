"""The parts of the check. Each prints what it has compiled, and returns whether all is well."""

import contextlib
import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence

import torch

import torch_xla
from tools.cuda.h100 import Census, H100s, Program
from torch_xla import _XLAC
from torch_xla.debug import metrics

MOST_OVER_JAX = 1.2
# PyTorch's contract asks for more than JAX's here: one launch gives NaNs the sign that makes them
# the largest, in a copy of the input, and another widens the indices to 64 bits.
_EXTRA = {"Top 8": (2, 4 << 20)}


def _program(results: Sequence[torch.Tensor] = ()) -> Program:
    return Program(*_XLAC._program_for(list(results), "cuda"))


def _print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def _print_head() -> None:
    _print_row("Work", "By", "Compile, s", "Launches", "Library calls", "Temporary, MB")
    _print_row(*["---"] * 6)


def _print_census(work: str, author: str, census: Census) -> None:
    calls = [f"{count} {name}" for name, count in sorted(census.libraries.items())]
    calls += [f"{census.collectives} collectives"] * bool(census.collectives)
    megabytes = "?" if census.temporary_bytes is None else f"{census.temporary_bytes / 1e6:.1f}"
    _print_row(work, author, f"{census.seconds:.1f}", census.launches, ", ".join(calls), megabytes)


def shortfalls(ours: Census, theirs: Census) -> list[str]:
    checks = {
        "other libraries": ours.libraries != theirs.libraries,
        "more launches": ours.launches > MOST_OVER_JAX * theirs.launches,
        "more memory": (ours.temporary_bytes or 0) > MOST_OVER_JAX * (theirs.temporary_bytes or 0),
    }
    return [name for name, is_short in checks.items() if is_short]


def beside_jax(wanted: str) -> bool:
    from tools.cuda import jax_rows, rows

    gpu, behind = H100s(), {}
    _print_head()
    for name in (name for name in rows.ROWS if wanted in name):
        ours = gpu.compile(_program(rows.ROWS[name]()))
        theirs = gpu.compile(Program(jax_rows.ROWS[name](), {}))
        _print_census(name, "Lazuli", ours)
        _print_census("", "JAX", theirs)
        if name in _EXTRA:
            theirs.launches += _EXTRA[name][0]
            theirs.temporary_bytes = (theirs.temporary_bytes or 0) + _EXTRA[name][1]
        behind[name] = shortfalls(ours, theirs)
    for name, reasons in behind.items():
        if reasons:
            print(f"Behind JAX: {name} has {' and '.join(reasons)}.")
    return not any(behind.values())


def _compile_step(
    name: str, build: Callable[[str], Callable[[], torch.Tensor]], gpus: int
) -> Census:
    metrics.clear_counters()
    step = build("xla")
    torch_xla.sync()
    _loss = step()
    if on_host := metrics.executed_fallback_ops():
        raise RuntimeError(f"{name} is not one program, as it needs the host for {on_host}.")
    census = H100s(gpus).compile(_program())
    _print_census(name, "Lazuli", census)
    return census


def benchmarks(wanted: str) -> bool:
    from benchmarks.workloads import WORKLOADS

    _print_head()
    for name in (name for name in WORKLOADS if wanted in name):
        _compile_step(name, WORKLOADS[name], 1)
    return True


def sharded(_: str) -> bool:
    from tools.spread_steps import sharded_gpt

    _print_head()
    return _compile_step("GPT sharded over 4 GPUs", sharded_gpt, 4).collectives > 0


def data_parallel(_: str) -> bool:
    from tools.spread_steps import data_parallel_gpt

    _print_head()
    return _compile_step("GPT on 8 replicas", data_parallel_gpt, 8).collectives > 0


def _lowered_entries(wanted: str, dtype: torch.dtype) -> Iterator[tuple[str, list[torch.Tensor]]]:
    """The results of each entry's first sample that leaves work pending, with their gradients."""
    from torch.testing._internal.common_methods_invocations import op_db
    from torch.utils._pytree import tree_leaves, tree_map_only

    def is_computed(x: object) -> bool:
        return (
            isinstance(x, torch.Tensor)
            and x.device.type == "xla"
            and x.layout == torch.strided
            and x.numel() > 1
        )

    for op in op_db:
        if wanted not in op.full_name or dtype not in op.supported_dtypes("cpu"):
            continue
        learns = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
        for sample in itertools.islice(op.sample_inputs("cpu", dtype, learns), 8):
            metrics.clear_counters()
            results: list[torch.Tensor] = []
            with contextlib.suppress(Exception):  # `make sweep` is what judges the calls
                first, args, kwargs = tree_map_only(
                    torch.Tensor,
                    lambda x: x.detach().to("xla").requires_grad_(x.requires_grad),
                    (sample.input, sample.args, sample.kwargs),
                )
                results += filter(is_computed, tree_leaves(op(first, *args, **kwargs)))
                roots = [x for x in results if x.requires_grad]
                grads = [torch.ones(x.shape, dtype=x.dtype).to("xla") for x in roots]
                results += filter(
                    is_computed, torch.autograd.grad(roots, tree_leaves(first), grads)
                )
            if metrics.executed_fallback_ops():
                break
            if results:
                yield op.full_name, results
                break


def opinfo(wanted: str) -> bool:
    warnings.simplefilter("ignore")
    gpu, compiled, failed = H100s(), 0, 0
    for name, results in _lowered_entries(wanted, torch.float32):
        try:
            gpu.compile(_program(results))
            compiled += 1
        except RuntimeError as error:
            print(f"{name} FAILED: {str(error)[:400]}", flush=True)
            failed += 1
        results.clear()
    print(f"OpInfo: {compiled} lowered entries compiled with their gradients, {failed} failed.")
    return compiled > 0 and not failed
