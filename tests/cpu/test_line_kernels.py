"""The kernels for scans, sorts, extremes and joins, and those made of PyTorch's libraries."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F

from tests.support import same_results

SPECIALS = [0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan, -math.nan]


def with_ties(shape, dtype):
    """Few distinct numbers, and in the first line special ones too."""
    x = torch.randint(-9, 10, shape).to(dtype)
    if dtype.is_floating_point:
        x.view(-1)[torch.randint(shape[-1], (8,))] = torch.tensor(SPECIALS, dtype=dtype)
    return x


@pytest.mark.cpu_plugin
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64, torch.int8])
def test_running_sums_and_products(dtype):
    def compute(x):
        pairs = itertools.product([x, x.transpose(0, 2)], range(3))
        return [[y.cumsum(dim, dtype=dtype), y.cumprod(dim, dtype=dtype)] for y, dim in pairs]

    x = (torch.rand(3, 40, 300) * (0.4 if dtype.is_floating_point else 9) + 0.8).to(dtype)
    same_results(compute, x, rtol=0, atol=0)


@pytest.mark.parametrize(
    "dtype", [torch.float32, torch.float64, torch.bfloat16, torch.int64, torch.uint8, torch.bool]
)
def test_sorting_is_stable_and_puts_nan_last(dtype):
    def compute(*arrays):
        options = itertools.product(arrays, range(2), [False, True])
        return [tuple(x.sort(stable=True, dim=dim, descending=down)) for x, dim, down in options]

    spread = (torch.randn(3, 700) * 10.0 ** torch.randint(-9, 9, (3, 700))).to(dtype)
    same_results(compute, with_ties((30, 400), dtype), spread, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_extremes_and_their_first_positions(dtype):
    def compute(*arrays):
        arrays = [*arrays, arrays[0].permute(2, 0, 1)]
        pairs = [(x, dim) for x in arrays for dim in range(x.dim())]
        return [[*x.max(dim), *x.min(dim), x.amax(dim), x.amin(dim)] for x, dim in pairs]

    lowest = torch.full((35, 35), -math.inf, dtype=dtype)
    arrays = with_ties((2, 37, 301), dtype), torch.randn(70, 45).to(dtype), lowest
    same_results(compute, *arrays, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.uint8, torch.complex128])
def test_joining_views_along_rows(dtype):
    def compute(x):
        spread = x[:1, :, 5:45].expand(3, -1, -1)
        return [
            torch.cat([x[..., 7:], spread, x[..., ::2], x[..., :1]], 2),
            torch.cat([x.mT, x.mT[:, 1:]], 1),
            x.roll(3, 2),
            x.flatten().roll(11),
            F.pad(x, (2, 3), "circular"),
        ]

    same_results(compute, torch.randint(99, (3, 90, 70)).to(dtype), rtol=0, atol=0)


@pytest.mark.cpu_plugin
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 5e-7), (torch.float64, 2e-15)])
def test_elementary_functions_of_large_arrays(dtype, tolerance):
    def compute(x, y):
        names = ["sin", "cos", "tan", "asin", "acos", "atan", "atanh", "log", "log1p"]
        powers = [x.pow(exponent) for exponent in (1.7, 1.5, -1.5, 2.5, -3.5)]
        pairs = x.atan2(y), x.pow(y.clamp(-3, 3)), 2 ** y.clamp(-99, 99), x.atan2(y[0])
        return [getattr(x, name)() for name in names], powers, pairs

    scales = 10.0 ** torch.randint(-8, 9, (2, 1001))
    numbers = torch.cat([torch.randn(2, 1001) * scales, torch.rand(2, 2000) * 2 - 1], 1)
    specials = torch.tensor([*SPECIALS, 0.9 * torch.finfo(dtype).max], dtype=dtype)
    x, y = torch.cat([numbers, torch.cartesian_prod(specials, specials).T], 1)
    same_results(compute, x, y, rtol=tolerance, atol=1e-37)


def test_products_of_doubles():
    def compute(a, b):
        return [
            a[0] @ b[0],
            a[0].T @ a[1],
            a[0, 1:, 2:] @ a[1, :, 2:].T,
            a @ b,
            a[0, :1] @ b[0],
            a[0] @ b[0, :, 3],
            b[0].T @ b[1, :, :1],
            a[0, :1].expand(20, -1) @ b[0, :, ::2],
        ]

    same_results(compute, torch.randn(2, 150, 90).double(), torch.randn(2, 90, 170).double())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_many_small_products(dtype):
    def compute(a, b, rows):
        return a @ b, b.mT @ a.mT, torch.einsum("ij,ij->i", rows, rows.flip(0))

    shapes = (50, 4, 3), (50, 3, 2), (20, 100)
    same_results(compute, *(torch.randint(-2, 3, shape).to(dtype) for shape in shapes))
