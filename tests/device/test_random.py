"""Random numbers: their distributions, their independence, and the checks on their arguments."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import distributions

import torch_xla

COUNT = 50_000
# A true distribution exceeds this Kolmogorov-Smirnov distance once in a million draws.
LIMIT = math.sqrt(math.log(2e6) / 2 / COUNT)


def blank(dtype=torch.float32, count=COUNT):
    return torch.empty(count, dtype=dtype, device="xla")


def distance(samples, cdf):
    levels = cdf(samples.double().sort().values)
    return (levels - (torch.arange(len(samples)) + 0.5) / len(samples)).abs().max()


def assert_frequencies(samples, chances):
    counts = torch.bincount(samples.flatten().long(), minlength=len(chances))
    chances = torch.as_tensor(chances, dtype=torch.float64)
    expected = samples.numel() * chances
    assert ((counts - expected).abs() <= 5 * (expected * (1 - chances)).sqrt()).all(), counts


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_continuous_distributions(dtype):
    draws = [
        (blank(dtype).uniform_(-2, 5), distributions.Uniform(-2.0, 5.0)),
        (blank(dtype).normal_(3, 0.5), distributions.Normal(3.0, 0.5)),
        (
            torch.normal(blank(dtype).fill_(1), blank(dtype).fill_(4)),
            distributions.Normal(1.0, 4.0),
        ),
        (blank(dtype).log_normal_(0.5, 2), distributions.LogNormal(0.5, 2.0)),
        (blank(dtype).exponential_(3), distributions.Exponential(3.0)),
        (blank(dtype).cauchy_(1, 2), distributions.Cauchy(1.0, 2.0)),
        (blank(dtype.to_complex()).normal_().imag, distributions.Normal(0.0, math.sqrt(0.5))),
    ]
    torch_xla.sync()
    for samples, law in draws:
        assert samples.dtype == dtype
        assert distance(samples.cpu(), law.cdf) < LIMIT, law


def test_discrete_distributions():
    weights = torch.tensor([0.0, 1, 0, 3, 4, 0]).to("xla")
    draws = [
        (blank(torch.bool).bernoulli_(0.3), [0.7, 0.3]),
        (blank().bernoulli_(0), [1, 0]),
        (blank().bernoulli_(1), [0, 1]),
        (torch.bernoulli(blank().fill_(0.9)), [0.1, 0.9]),
        (torch.randint(-3, 4, (COUNT,), device="xla") + 3, [1 / 7] * 7),
        (blank(torch.uint8).random_(), [1 / 256] * 256),
        (blank(torch.int64).random_(-(2**63), None) < 0, [0.5, 0.5]),
        (blank().geometric_(0.25).clamp(max=3), [0, 0.25, 0.1875, 0.5625]),
        (weights.multinomial(COUNT, replacement=True), [0, 1 / 8, 0, 3 / 8, 4 / 8, 0]),
        (weights.expand(COUNT, 6).multinomial(1), [0, 1 / 8, 0, 3 / 8, 4 / 8, 0]),
        (weights.expand(COUNT, 6).multinomial(2)[:, 1], [0, 1 / 5, 0, 3 / 7, 13 / 35, 0]),
    ]
    torch_xla.sync()
    for samples, chances in draws:
        assert_frequencies(samples.cpu(), chances)


def test_rounding_does_not_reach_the_open_end():
    draws = [blank(dtype).uniform_() for dtype in (torch.bfloat16, torch.float16)]
    draws.append(blank().uniform_(2**20, 2**20 + 1) - 2**20)
    for samples in draws:
        assert 0 <= samples.cpu().min() < 0.01 and 0.8 < samples.cpu().max() < 1


def test_draws_and_neighbours_are_independent():
    first, second = blank().uniform_().cpu(), blank().uniform_().cpu()
    for a, b in [(first, second), (first[1:], first[:-1]), (first[1:], second[:-1])]:
        assert_frequencies((a * 8).long() * 8 + (b * 8).long(), [1 / 64] * 64)


def test_bits_are_philox():
    """The known answer for a counter and key of zero, from the generator's authors."""
    bits = torch.ops.lazuli.random_integers(torch.tensor(0), [1], 0, 0)
    assert bits.item() % 2**64 == 0xFF1DAE59_6CD10DF2


def test_both_tiers_draw_the_same_numbers():
    def draws(key):
        return [
            torch.ops.lazuli.uniform(key, [3, 333], torch.float32),
            torch.ops.lazuli.uniform(key, [999], torch.float64),
            torch.ops.lazuli.random_integers(key, [999], -5, 1001),
            torch.ops.lazuli.random_integers(key, [999], 0, 0),
        ]

    key = torch.tensor(-0x0123_4567_89AB_CDEF)
    for compiled, interpreted in zip(draws(key.to("xla")), draws(key), strict=True):
        assert torch.equal(compiled.cpu(), interpreted)


def test_randperm():
    order = torch.randperm(COUNT, device="xla").cpu()
    assert torch.equal(order.sort().values, torch.arange(COUNT))
    assert distance(order[: COUNT // 2].repeat(2), lambda x: x / COUNT) < LIMIT


@pytest.mark.parametrize(
    ("layer", "slopes"),
    [
        (lambda x: F.dropout(x, 0.25), (0, 4 / 3)),
        (lambda x: torch.native_dropout(x, 0.25, True)[0], (0, 4 / 3)),
        (lambda x: F.rrelu(x, 0.1, 0.4, training=True), (0.1, 0.4)),
    ],
)
def test_gradient_uses_the_draw_of_the_forward_pass(layer, slopes):
    x = blank().fill_(-2).requires_grad_()
    y = layer(x)
    y.sum().backward()
    y, grad = y.detach().cpu(), x.grad.cpu()
    torch.testing.assert_close(y, -2 * grad)
    assert (grad.min(), grad.max()) == pytest.approx(slopes, abs=1e-3)
    assert grad.mean() == pytest.approx(1 if slopes[0] == 0 else 0.25, rel=0.02)


@pytest.mark.parametrize(
    ("draw", "values", "message"),
    [
        (torch.bernoulli, [0.5, 1.5], "probability"),
        (lambda std: torch.normal(0.0, std), [1.0, -1.0], "std >= 0"),
        (lambda weights: weights.multinomial(1), [1.0, math.nan], "nan"),
        (lambda weights: weights.multinomial(2, True), [0.0, 0.0], "sum of probabilities"),
    ],
)
def test_bad_parameters_raise(draw, values, message):
    with pytest.raises(RuntimeError, match=message):
        draw(torch.tensor(values).to("xla")).cpu()
