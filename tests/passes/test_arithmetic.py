"""Compiling may round differently. It may not make or hide a NaN, an infinity, a zero or a sign."""

import pytest
import torch
import torch.nn.functional as F

from tests.fuzz import arithmetic
from tests.support import same_as_cpu, same_results, script_result
from torch_xla.experimental.scan import scan

RELATIVE = {"rtol": 1e-5, "atol": 1e-44}


@pytest.mark.parametrize("seed", [0, 1, 6, 7, 8, 9])
def test_chains_on_extreme_values(seed):
    assert not arithmetic.differences(seed, chains=10)


def test_pairs_that_xla_would_merge():
    def pairs(a, b):
        merged = [a / b / b, a / (1 / b), a.exp() * b.exp(), a.exp() / b.exp(), b / a.exp()]
        merged += [a.exp().log(), a.pow(b).log(), a.exp().pow(b), (a * a).sqrt(), b / a.sigmoid()]
        return [*merged, a.half().float(), a * 1e30 * 1e-30, a.view(2, 4).exp().t().log()]

    a = torch.tensor([0, 95, -120, 1e30, -2, -1.5, -torch.inf, 0])
    b = torch.tensor([1e-25, -93, 122, 1, 2, 0.5, 0, 0])
    same_results(pairs, a, b, **RELATIVE)


def test_a_product_is_rounded_in_each_of_its_uses():
    def uses(x, y):
        scaled = x * 0.7
        masked = (x.masked_fill(x > -9, -1e30) * 0.3).view(4, 10).softmax(-1)
        return (scaled - scaled.min()).sqrt(), (x * x - y * y).sqrt(), masked

    x = torch.randn(40)
    same_results(uses, x, x.clone(), **RELATIVE)
    z = torch.randn(40, dtype=torch.cfloat).to("xla")
    assert not (z * z.conj()).imag.any()


def test_an_integer_square_may_wrap_round():
    x = torch.arange(170, 250, 9, dtype=torch.int16)
    same_results(lambda x: (x.square().abs(), ((x + 7) * (x + 7)).relu()), x)


def test_functions_saturate_and_vanish_where_the_cpus_do():
    def edges(x):
        slope = torch.ops.aten.softplus_backward(torch.ones_like(x), x, 1, 20)
        values = [1 - x.tanh().abs(), x.erfc(), x.pow(-4), x.exp(), slope, x.polygamma(1)]
        return [(y == 0, y.isinf()) for y in values], torch.frexp(x)

    same_results(edges, torch.tensor([8, -8.9, 9.1, 9.7, 8e9, -95, -3, 1e-40]).repeat(8))


def test_quotients_that_are_whole_numbers_are_exact():
    x = torch.arange(1.0, 2000)
    same_results(lambda x, y: (y / x, x / x, (x * x).sqrt(), y / 7), x, 7 * x, rtol=0, atol=0)


@pytest.mark.parametrize("length", [3, 64])  # by XLA, and by our kernel
def test_a_subnormal_probability_keeps_its_logarithm(length):
    logits = torch.full((2048, length), -95.0).index_fill(1, torch.tensor([0]), 0)
    same_results(lambda x: x.softmax(-1).log(), logits, rtol=1e-5, atol=0)


def test_subnormals_are_kept_on_every_thread():
    tiny = torch.full((512, 512), 1e-21)
    same_results(lambda x: ((x * x > 0).sum(), (x @ x > 0).sum(), (x * x).rsqrt()), tiny)


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (1, 3), (4, 4)], ids=str)
def test_long_inner_products_keep_their_digits(shape):
    a, b = (torch.rand(count, 4_000_001) + 0.5 for count in shape)
    want = a.double() @ b.double().t()
    for right in (b.t(), b.t().contiguous()):
        got = a.to("xla") @ right.to("xla")
        torch.testing.assert_close(got.cpu().double(), want, rtol=2e-5, atol=0)


def test_a_deviation_is_found_where_its_square_is_out_of_range():
    x = torch.randn(4, 50) * torch.tensor([[1e-25], [1], [1e19], [1e30]])
    same_results(lambda x: (x.std(1), x.t().std(0, keepdim=True), x[1:3].var(1)), x, **RELATIVE)


def test_a_small_loop_that_holds_a_barrier_compiles():
    def windows(device):
        padded = F.pad(torch.randn(14, 4).to(device), (0, 0, 0, 3))
        offsets, starts = torch.arange(7, device=device), torch.arange(3, device=device) * 5
        if device == "cpu":
            return torch.stack([padded[start + offsets].t() * 2 for start in starts])

        def outer(carry, start):
            return carry, scan(lambda c, x: (c, x * 2), carry, padded[start + offsets].t())[1]

        return scan(outer, padded.new_zeros(()), starts)[1]

    same_as_cpu(windows)


def test_a_step_gives_no_nan_once_the_default_tier_compiles_it(tmp_path):
    source = """
        import json, torch, torch_xla, torch_xla.debug.metrics as met
        scores, nans = torch.rand(1024, 512).to("xla").requires_grad_(), []
        mask = torch.arange(1024).ne(0).unsqueeze(1).to("xla")
        while (met.counter_value("ExecuteComputation") or 0) < 3:
            weights = scores * mask
            weights = weights / (weights.sum(-1, keepdim=True) + 1e-20)
            nans.append(int(torch.autograd.grad(weights.square().sum(), scores)[0].isnan().sum()))
        print(json.dumps([sum(nans), len(nans) > 3]))
    """
    assert script_result(source, tmp_path) == [0, True]
