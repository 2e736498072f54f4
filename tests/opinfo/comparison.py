"""Decides whether the device's outcome of a trial is the CPU's."""

from contextlib import suppress
from functools import cache, partial

import torch
from torch.utils._pytree import tree_leaves

from .placement import Place, is_inexact, widen

TOLERANCE = {torch.float64: 1e-9, torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 2e-2}

# Of these, only shapes, dtypes, strides and aliasing are compared.
UNINITIALISED = {
    *("empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided"),
    *("resize_", "resize_as_"),
}
RANDOM = {
    *("bernoulli", "cauchy", "exponential", "geometric", "log_normal", "multinomial", "uniform"),
    *("normal", "normal.in_place", "normal.number_mean", "randint", "randn", "rrelu"),
    *("rand_like", "randint_like", "randn_like", "pca_lowrank", "svd_lowrank"),
    *("dropout", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout.with_train"),
}


def _selected(dim_position, sample, *result):
    """Which of several equal elements an index names is open, so follow the indices."""
    x, indices = sample.input, result[-1]
    if x.dim() == 0 or sample.kwargs.get("stable"):
        return result
    dim = sample.kwargs.get("dim", (*sample.args[dim_position:], -1)[0])
    indices = indices if indices.dim() == x.dim() else indices.unsqueeze(dim)
    repeats = indices.sort(dim).values.diff(dim=dim) == 0
    return result[:-1], x.gather(dim, indices), repeats


def _median(sample, *result):
    return _selected(0, sample, *result) if len(result) == 2 else result


def _spectrum(sample, values, vectors=None):
    """Eigenvalues have no order, and eigenvectors no phase."""
    ordered = values.real.sort().values, values.imag.sort().values
    if vectors is None:
        return ordered
    return ordered, vectors * values[..., None, :] @ vectors.inverse()


def _product(u, s, vh):
    """Orthonormal factors are unique only up to phase, so multiply them out."""
    k = s.shape[-1]
    return s, u[..., :k] * s[..., None, :] @ vh[..., :k, :], u.mH @ u, vh @ vh.mH


# For results that are not unique: what all right ones have in common.
INVARIANTS = {
    **dict.fromkeys(["sort", "argsort", "mode"], partial(_selected, 0)),
    **dict.fromkeys(["topk", "kthvalue"], partial(_selected, 1)),
    **dict.fromkeys(["median", "nanmedian"], _median),
    **dict.fromkeys(["linalg.eig", "linalg.eigvals"], _spectrum),
    **dict.fromkeys(["qr", "linalg.qr"], lambda _, q, r: (r.abs(), q @ r, q.mH @ q)),
    "linalg.eigh": lambda _, w, v: _product(v, w, v.mH),
    "linalg.svd": lambda _, u, s, vh: _product(u, s, vh),
    "svd": lambda _, u, s, v: _product(u, s, v.mH),
}


def _form(leaf):
    if isinstance(leaf, torch.Tensor):
        return f"{leaf.dtype}{list(leaf.shape)}"
    return type(leaf).__name__


def _close(got, want, exact, tolerance):
    """Within the tolerance of the CPU, or not much further from the truth than the CPU is."""
    got, want = widen(got), widen(want)
    floor = tolerance / 10 * max(1, want.abs().nan_to_num(0, 0).median())
    good = torch.isclose(got, want, tolerance, floor, equal_nan=True)
    if not good.all() and (truth := exact()) is not None:
        cpu_error = (want - truth).abs().nan_to_num(0, 0)
        slack = floor + tolerance * truth.abs() + 4 * cpu_error.clamp(min=cpu_error.quantile(0.9))
        good |= truth.isfinite() & ((got - truth).abs() <= slack) | (got == truth)
    return good


def _mismatch(got, want, exact, dtype):
    if isinstance(want, float | complex):
        got, want = torch.tensor([got, want], dtype=torch.complex128)
    if not isinstance(want, torch.Tensor):
        return None if got == want else f"{got}, but the CPU has {want}"
    if is_inexact(want):
        tolerance = max(TOLERANCE.get(each.to_real(), 0) for each in (want.dtype, dtype))
        good = _close(got, want, exact, tolerance)
    else:
        good = got == want
    if good.all():
        return None
    return (
        f"{int((~good).sum())} of {good.numel()} differ, such as {got[~good][0].item():.7g} "
        f"where the CPU has {want[~good][0].item():.7g}"
    )


def difference(op, trial, sample, got, want, dtype):
    """The first way in which `got` is not what the CPU gives, or None."""
    has_values = op.full_name.removeprefix("nn.functional.") not in UNINITIALISED | RANDOM

    def comparable(outcome, key):
        leaves = tree_leaves(outcome[key])
        if key == "result" and op.name in INVARIANTS:
            return tree_leaves(INVARIANTS[op.name](sample, *leaves))
        return leaves

    @cache
    def in_double_precision():
        return trial(op, sample, Place("cpu", wide=True))

    def exact(key, position):
        with suppress(Exception):
            return widen(torch.as_tensor(comparable(in_double_precision(), key)[position]))

    for key in want:
        forms = [", ".join(map(_form, tree_leaves(outcome[key]))) for outcome in (got, want)]
        if key != "exception" and forms[0] != forms[1]:
            return f"{key}: {forms[0]}, but the CPU has {forms[1]}"
        if has_values or key not in ("result", "argument", "gradient"):
            for i, pair in enumerate(zip(comparable(got, key), comparable(want, key), strict=True)):
                if reason := _mismatch(*pair, partial(exact, key, i), dtype):
                    return f"{key}[{i}]: {reason}"
    return None
