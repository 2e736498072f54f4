"""The corners of pointwise ops and ranges, against the CPU."""

from math import inf, log2, nan

import pytest
import torch
import torch.nn.functional as F
from torch import special

from tests.support import compilations, same_as_cpu

FLOATS = torch.tensor([0, -0.0, 1e-20, 0.1, -0.5, 1, -1, 2, 2.5, -3, 8, -20.5, 80, inf, -inf, nan])
INTEGERS = torch.tensor([0, 1, -1, 2, -3, 7, 64, 65, -100, 2**63 - 1, -(2**63) + 1])
EXACT = {"rtol": 0, "atol": 0}


def assert_as_on_cpu(compute, *inputs, **tolerance):
    """`compute` gives a dict of results, which all come from one program."""
    same_as_cpu(lambda device: compute(*(x.to(device) for x in inputs)), **tolerance)


def each(module, names, *operands):
    return {name: getattr(module, name)(*operands) for name in names.split()}


def pairs(first, second):
    return [x.contiguous() for x in torch.cartesian_prod(first, second).unbind(1)]


def test_unary_functions():
    names = """abs acos acosh angle asin asinh atan atanh ceil cosh digamma erf erfc erfinv exp exp2
        expm1 frac lgamma log log10 log1p log2 logit nan_to_num reciprocal round rsqrt sigmoid sign
        signbit sinc sinh sqrt tan tanh trunc"""
    assert_as_on_cpu(lambda x: each(torch, names, x), FLOATS, rtol=1e-5, atol=1e-6)


def test_special_functions_in_double_precision():
    names = """entr erfcx i0 i0e i1 i1e log_ndtr ndtri modified_bessel_k0
        scaled_modified_bessel_k1 spherical_bessel_j0"""
    assert_as_on_cpu(lambda x: each(special, names, x), FLOATS.double(), rtol=1e-10, atol=1e-12)


def test_oscillating_functions():
    names = "airy_ai bessel_j0 bessel_j1 bessel_y0 bessel_y1"
    assert_as_on_cpu(lambda x: each(special, names, x), FLOATS)


def test_incomplete_gamma_functions():
    values = torch.tensor([0, 1e-3, 0.5, 3, 9.9, 12, 500, 520, 1e5, 1e5 + 300, inf, -1, nan])
    assert_as_on_cpu(lambda a, x: each(torch, "igamma igammac", a, x), *pairs(values, values))


def test_polynomials():
    names = """chebyshev_polynomial_t chebyshev_polynomial_w shifted_chebyshev_polynomial_u
        hermite_polynomial_he laguerre_polynomial_l legendre_polynomial_p"""
    inputs = pairs(FLOATS[:-3].double(), torch.tensor([-1, 0, 1, 2.5, 7, 20]).double())
    assert_as_on_cpu(lambda x, n: each(special, names, x, n), *inputs)


def test_a_mask_does_not_hide_nan():
    assert_as_on_cpu(lambda x: {"product": x * (x < 1), "erf": x.erf().abs() == 1}, FLOATS)


def test_binary_functions():
    names = """atan2 copysign floor_divide fmax fmin fmod heaviside hypot logaddexp logaddexp2
        maximum minimum pow remainder xlogy"""
    assert_as_on_cpu(lambda a, b: each(torch, names, a, b), *pairs(FLOATS, FLOATS))


def test_integer_arithmetic():
    names = "floor_divide fmod remainder gcd pow bitwise_left_shift bitwise_right_shift"
    assert_as_on_cpu(lambda a, b: each(torch, names, a, b), *pairs(INTEGERS, INTEGERS[1:]))


def test_activations_and_their_gradients():
    names = """relu relu6 leaky_relu elu selu celu gelu silu mish softplus softshrink hardshrink
        hardsigmoid hardswish hardtanh logsigmoid glu"""

    def compute(x):
        x = x.detach().requires_grad_()
        results = each(F, names, x) | {"gelu by tanh": F.gelu(x, approximate="tanh")}
        for name, y in list(results.items()):
            (results[name + " gradient"],) = torch.autograd.grad(y, x, torch.full_like(y, 3))
        return results

    assert_as_on_cpu(compute, torch.cat([FLOATS[:-3], torch.tensor([3.0, 6, -80])]))


def test_results_that_programs_count_on_being_exact():
    def compute(n):
        return {
            "log2": torch.log2(2.0**n),
            "log10": torch.log10(10.0 ** n[:10]),
            "decimals": torch.round(n * 0.01701, decimals=2),
            "lerp": torch.lerp(n * 1e8, n * 0.3, 1.0),
            "mantissa": torch.frexp(n).mantissa,
            "exponent": torch.frexp(n).exponent,
            "ldexp": torch.ldexp(n * 2.0**-100, n.int() + 130),
            "lgamma": torch.lgamma(n[:3]),
            "hypot": torch.hypot(5 * n, 12 * n),
            "abs": torch.complex(n * n - 9, 6 * n).abs(),
        }

    assert_as_on_cpu(compute, torch.arange(60.0), **EXACT)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_lengths_neither_overflow_nor_vanish(dtype):
    limits = torch.finfo(dtype)
    sizes = torch.logspace(log2(limits.tiny) + 1, log2(limits.max) - 1, 80, base=2, dtype=dtype)

    def compute(a, b):
        return {"hypot": torch.hypot(a, b), "abs": torch.complex(a, b).abs()}

    sides = torch.cat([sizes, -sizes, FLOATS])
    assert_as_on_cpu(compute, *pairs(sides, sides), rtol=2 * limits.eps, atol=0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_python_numbers_are_rounded_only_where_the_cpu_rounds_them(dtype):
    def compute(x):
        return each(torch, "add mul div eq le remainder clamp_min", x, 0.1)

    assert_as_on_cpu(compute, (torch.arange(-64, 64) / 20).to(dtype), **EXACT)


@pytest.mark.parametrize("divide", [torch.floor_divide, torch.remainder, torch.fmod])
def test_integer_division_by_zero_raises(divide):
    x = torch.tensor([4, 0]).to("xla")
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        divide(x, 0)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        divide(x, x).cpu()


def test_assert_async():
    x = torch.ones(2).to("xla")
    torch._assert_async(x[0])
    assert x.sum().item() == 2
    with pytest.raises(RuntimeError, match=r"not \{\} positive"):
        torch._assert_async(x[0] < 0, "not {} positive")
        x.sum().item()


def test_ranges_and_patterns():
    def compute(x):
        on = {"device": x.device}
        return {
            "integers": torch.arange(2**60, 2**60 - 9, -2, **on),
            "tenths": torch.arange(0, 0.95, 0.1, **on),
            "through zero": torch.arange(-0.4, 0.25, 0.1, **on),
            "bfloat16": torch.arange(600, dtype=torch.bfloat16, **on)[::100],
            "ends": torch.linspace(0.1, 0.7, 13, **on)[::12],
            "truncated": torch.linspace(-3.9, 20, 6, dtype=torch.int32, **on),
            "powers": torch.logspace(0, 10, 11, base=2, **on),
            "eye": torch.eye(2, 3, dtype=torch.bool, **on),
            "lower": torch.tril_indices(5, 3, -1, **on),
            "upper": torch.triu_indices(2**40, 3, -1, **on),
        }

    assert_as_on_cpu(compute, FLOATS, **EXACT)


def test_kaiser_window():
    same_as_cpu(lambda device: [torch.kaiser_window(n, device=device) for n in (0, 1, 9)])


def test_a_moving_range_compiles_once():
    for start in range(4):
        assert torch.arange(start, start + 7, device="xla").tolist() == [*range(start, start + 7)]
    assert compilations() == 1
