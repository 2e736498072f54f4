"""Chains of pointwise ops on zeros and on tiny, huge, equal and non-finite values.

A chain amplifies rounding, so it is judged in two steps. Each op, run as a program of its own, has
to agree with the CPU on its operands. And the chain, as one program, has to give those very bits,
but for the last ones where it holds a function that XLA approximates.
"""

import random
import re

import torch
import torch.nn.functional as F

import torch_xla

ROWS, COLUMNS = 8, 32
DTYPES = [torch.float32] * 6 + [torch.float64, torch.bfloat16, torch.float16]
DTYPES += [torch.int16, torch.int64]

# Ops over `a`, `b` and a Python number `n`. The first group is what compilers like to merge.
_ALGEBRA = """
    a * b; a * a; a / b; a + b; a - b; a * n; a / n; a + n; n - a; a.reciprocal(); -a; a.abs()
    a.exp(); a.log(); a.sqrt(); a.rsqrt(); a.pow(b); a.sigmoid(); a.square(); a.amin(1, True)
    a.amax(); a * b[0]; a / b[:, :1]
"""
_FUNCTIONS = """
    a.log1p(); a.expm1(); a.exp2(); a.log2(); a.log10(); a.tanh(); a.sin(); a.cos(); a.atan()
    a.sinh(); a.cosh(); a.asinh(); a.acosh(); a.atanh(); a.asin(); a.erf(); a.erfc(); a.floor()
    a.sign(); a.relu(); a.pow(3); a.pow(-0.5); a.pow(0.3); a.maximum(b); a.minimum(b)
    a.clamp(min=n); a.hypot(b); a.atan2(b); a.logaddexp(b); a.xlogy(b); a.flip(1)
    F.silu(a); F.softplus(a); F.logsigmoid(a); F.elu(a); F.leaky_relu(a); F.hardswish(a)
    a.softmax(1); a.log_softmax(1); a.logsumexp(1, True); torch.where(a > b, a, b)
    (a == b).to(a.dtype); (a < 0).to(a.dtype); a.half().to(a.dtype); a.bfloat16().to(a.dtype)
    a.double().to(a.dtype); a.div(b, rounding_mode="trunc"); torch.frexp(a)[0]
    torch.frexp(a)[1].to(a.dtype)
"""
_INTEGERS = """
    a * b; a * a; a + b; a - b; a * 3; a + 7; -a; a.abs(); a.square(); a.sign(); a // 4; a % 8
    a.div(4, rounding_mode="trunc"); a.fmod(2); a >> 2; a << 3; a & b; a.maximum(b); a.relu()
    (a >= 0).to(a.dtype); (a + 1 > a).to(a.dtype); a.to(torch.int8).to(a.dtype); a.amin(1, True)
"""
_NUMBERS = [0.0, 1.0, -1.0, 0.3, 3.0, 49.0, 1e-4, 1e4]
_TOLERANCES = {torch.float64: 1e-12, torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 2e-2}


def ops_in(text):
    return [op.strip() for op in text.replace("\n", ";").split(";") if op.strip()]


FLOAT_OPS = ops_in(_ALGEBRA) + ops_in(_FUNCTIONS)


def values(dtype, generator):
    """Half the rows are ordinary, so that their reductions are too."""
    if not dtype.is_floating_point:
        kind = torch.iinfo(dtype)
        edges = torch.tensor([0, 1, -1, 181, 182, -200, 3037000500, kind.min, kind.max]).to(dtype)
        return edges[torch.randint(len(edges), (ROWS, COLUMNS), generator=generator)]
    kind = torch.finfo(dtype)
    low, high = torch.tensor([kind.tiny, kind.max], dtype=torch.float64).log().tolist()
    edges = [0, 0, 1, 1, 2, 0.5, 3, 49, kind.tiny / 8, 3 * kind.tiny, kind.tiny**0.5 / 4, kind.eps]
    edges += [kind.max / 2, 4 * kind.max**0.5, low - 4, high + 4, high - 4, torch.inf, torch.nan]
    drawn = torch.tensor(edges, dtype=torch.float64)[
        torch.randint(len(edges), (ROWS, COLUMNS), generator=generator)
    ]
    drawn *= torch.randint(2, drawn.shape, generator=generator) * 2 - 1
    drawn[: ROWS // 2] = torch.randn(ROWS // 2, COLUMNS, generator=generator)
    return drawn.to(dtype)


def apply(op, a, b, n):
    return eval(op, {"torch": torch, "F": F, "a": a, "b": b, "n": n}).expand(ROWS, COLUMNS)


def _chain(rng, dtype):
    """Steps of an op, the positions of its operands among the earlier values, and a number."""
    ops = ops_in(_ALGEBRA) * 4 + FLOAT_OPS if dtype.is_floating_point else ops_in(_INTEGERS)
    steps = []
    for known in range(3, 3 + rng.randint(2, 5)):
        operands = [known - 1, rng.choice([*range(known), known - 1, known - 2])]
        rng.shuffle(operands)
        op = rng.choice(ops)
        steps.append((op, *(operands if "b" in op else [known - 1, 0]), rng.choice(_NUMBERS)))
    return steps


def _kind(x):
    """-2, -1, 0, 1 or 2 for an infinite, finite or zero value with its sign, and 3 for NaN."""
    return (x.sign() * (1 + x.isinf())).where(~x.isnan(), 3)


def unlike_the_cpu(op, a, b, n, got):
    """Where `got` is neither the CPU's result nor the true one, for operands within rounding."""
    if not got.is_floating_point():
        return got != apply(op, a, b, n)
    kind, tolerance = torch.finfo(got.dtype), _TOLERANCES[got.dtype]
    wants = [apply(op, a, b, n), apply(op, a.double(), b.double(), n).to(got.dtype)]
    if a.dtype in (torch.float16, torch.bfloat16):
        wants.append(apply(op, a.float(), b.float(), n).to(got.dtype))
    got, grain = got.double(), 4 * kind.tiny * kind.eps
    agrees = torch.zeros_like(got, dtype=torch.bool)
    for want in map(torch.Tensor.double, wants):
        is_close = torch.isclose(got, want, tolerance, grain, equal_nan=True)
        if any(name in op for name in ("log_softmax", "logsumexp", "logaddexp")):  # they cancel
            is_close |= (got - want).abs() <= tolerance
            agrees |= is_close
        agrees |= is_close & ((_kind(got) == _kind(want)) | (want.abs() <= grain) & (want != 0))
    return ~agrees


def _report(steps, where, **tensors):
    lines = [f"v{i + 3} = {op}  # a=v{a}, b=v{b}, n={n}" for i, (op, a, b, n) in enumerate(steps)]
    shown = ", ".join(f"{name} {x[where][0].item()!r}" for name, x in tensors.items())
    return "\n".join([*lines, f"{int(where.sum())} differ, such as: {shown}"])


def _stepwise(steps, inputs):
    """The chain's result with a program for each op, or else what is wrong with one of them."""
    known = list(inputs)
    for step in steps:
        op, a, b, n = step[0], known[step[1]], known[step[2]], step[3]
        got = apply(op, a.to("xla"), b.to("xla"), n).cpu().contiguous()
        if (wrong := unlike_the_cpu(op, a, b, n, got)).any():
            return _report([step], wrong, a=a, b=b, xla=got, cpu=apply(op, a, b, n))
        known.append(got)
    return known[-1]


def _changed_by_fusion(steps, fused, alone):
    if any(re.search(r"exp|log|sin|cos|tan|erf|pow|sigmoid|soft|F\.", op) for op, *_ in steps):
        is_close = torch.isclose(fused, alone, _TOLERANCES[fused.dtype], 0, equal_nan=True)
        return ~is_close | (_kind(fused) != _kind(alone))
    return (fused != alone) & ~(fused.isnan() & alone.isnan())


def differences(seed, chains=24):
    """A text for each chain that differs. All of them share one program."""
    rng, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    dtype = DTYPES[seed % len(DTYPES)]
    trials = []
    for _ in range(chains):
        first = values(dtype, generator)
        inputs, steps = [first, first.clone(), values(dtype, generator)], _chain(rng, dtype)
        rng.shuffle(inputs)
        known = [x.to("xla") for x in inputs]
        for op, a, b, n in steps:
            known.append(apply(op, known[a], known[b], n))
        trials.append((steps, inputs, known[-1]))
    del known
    torch_xla.sync()
    found = []
    for steps, inputs, result in trials:
        fused, alone = result.cpu(), _stepwise(steps, inputs)
        if isinstance(alone, str):
            found.append(f"{dtype}: {alone}")
        elif (wrong := _changed_by_fusion(steps, fused, alone)).any():
            named = {f"v{i}": x for i, x in enumerate(inputs)}
            found.append(f"{dtype}: {_report(steps, wrong, **named, fused=fused, alone=alone)}")
    return "\n".join(found)
