"""The modes of the sweep: which samples each draws, and which trials it runs on them."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import torch
from torch.testing._internal.opinfo.core import SampleInput, UnaryUfuncInfo
from torch.utils._pytree import tree_map_only

from . import trials
from .placement import is_inexact, tensors

ORDINARY_DTYPES = [
    *(torch.bool, torch.uint8, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64),
]


def ordinary(op, dtype, requires_grad=False):
    samples = list(op.sample_inputs("cpu", dtype, requires_grad, set_seed=False))
    for sample in samples:
        _take_out_chance(op, sample)
    return samples


def _take_out_chance(op, sample):
    """For operators that are random only in passing."""
    if op.name.endswith("scaled_dot_product_attention"):
        sample.kwargs["dropout_p"] = 0.0
    elif op.name.endswith("multi_head_attention_forward"):
        sample.args = (*sample.args[:9], 0.0, *sample.args[10:])
    elif "fractional_max_pool" in op.name:
        x, rank = sample.input, int(op.name[-2])
        sample.kwargs["_random_samples"] = torch.rand(*(1, *x.shape[:-rank])[-2:], rank).to(x.dtype)


def differentiable(op, dtype):
    return ordinary(op, dtype, requires_grad=True)


def with_two_dims(op, dtype):
    """Most unary operators come with only a vector, which has no order of dimensions to keep."""
    samples = ordinary(op, dtype)
    for sample in samples:
        if isinstance(op, UnaryUfuncInfo) and sample.input.shape == (20,):
            sample.input = sample.input.view(4, 5)
    return samples


def _changed(sample, change):
    """The sample, with `change` applied to each of its floating or complex tensors."""
    given = sample.input, sample.args, sample.kwargs
    first, args, kwargs = tree_map_only(
        torch.Tensor, lambda x: change(x) if is_inexact(x) else x, given
    )
    return SampleInput(first, args=args, kwargs=kwargs)


def reference(op, dtype):
    """OpInfo's harder inputs, such as -0, extremes and infinities. A TPU has no subnormals."""

    def flushed(x):
        return torch.where(x.abs() < torch.finfo(x.dtype).tiny, x * 0, x)

    samples = op.reference_inputs("cpu", dtype, set_seed=False)
    return [_changed(sample, flushed) for sample in samples]


def non_finite(op, dtype):
    """The ordinary samples, with some elements of the first argument made NaN or infinite."""
    samples = ordinary(op, dtype)
    specials = [[math.nan], [math.inf], [-math.inf], [math.nan, math.inf, -math.inf]]
    for turn, sample in enumerate(samples):
        for x in filter(is_inexact, tensors(sample.input)):
            for special in specials[turn % len(specials)]:
                with suppress(RuntimeError):  # An expanded tensor cannot be written to.
                    x.masked_fill_(torch.rand(x.shape) < 0.15, special)
    return samples


def faulty(op, dtype):
    return [case.sample_input for case in op.error_inputs("cpu", set_seed=False)]


def of_refused_dtypes(op, dtype):
    samples = []
    for refused in ORDINARY_DTYPES:
        if refused not in op.supported_dtypes("cpu"):
            with suppress(Exception):  # Not every generator can make every dtype.
                samples += [s for s in ordinary(op, refused) if has_elements(s)][:1]
    return samples


def has_elements(sample):
    return any(x.numel() > 1 for x in tensors(sample.input))


def _gradients(trial, supported):
    def choose(op, dtype):
        return [trial] if supported(op) and dtype in op.supported_backward_dtypes("cpu") else []

    return choose


def _writers(op, dtype):
    return [trials.in_place] * bool(op.inplace_variant) + [trials.out] * op.supports_out


class Mode(NamedTuple):
    summary: str
    samples: Callable  # of an entry and a dtype
    trials: Callable  # likewise
    limit: int | None = 4  # samples for each trial


MODES = {
    "forward": Mode("results, and the arguments afterwards", ordinary, lambda *_: [trials.forward]),
    "backward": Mode(
        "gradients for fixed cotangents",
        differentiable,
        _gradients(trials.backward, lambda op: op.supports_autograd),
    ),
    "second": Mode(
        "gradients of gradients",
        differentiable,
        _gradients(trials.second_backward, lambda op: op.supports_gradgrad),
        limit=2,
    ),
    "inplace": Mode("the in-place and out= forms, writing into a view", ordinary, _writers),
    "strided": Mode(
        "arguments that are not contiguous; also the results' strides and aliasing",
        with_two_dims,
        lambda *_: [trials.stepped, trials.transposed],
    ),
    "reference": Mode(
        "OpInfo's reference inputs: -0, extremes, infinities, NaN",
        reference,
        lambda op, _: [trials.forward] if op.reference_inputs_func else [],
        limit=16,
    ),
    "nonfinite": Mode(
        "ordinary samples with NaN and infinities strewn in",
        non_finite,
        lambda *_: [trials.forward],
        limit=8,
    ),
    "errors": Mode(
        "faulty calls raise the CPU's exception type",
        faulty,
        lambda op, _: [trials.error] if op.error_inputs_func else [],
        limit=None,
    ),
    "refusals": Mode(
        "so do dtypes that the CPU lacks", of_refused_dtypes, lambda *_: [trials.error], limit=None
    ),
}
