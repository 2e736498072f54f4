"""The kernels that programs on the CPU plugin call, over shapes that end inside their tiles."""

import functools
import itertools
import random

import pytest
import torch
import torch.nn.functional as F

import torch_xla
from tests.support import on_host, same_as_cpu


def agree(cases, tolerance=1e-5):
    """Each `function(*tensors)` and its gradients are as in doubles on the CPU, in one graph."""

    def run(device, dtype):
        results = []
        for function, tensors in cases:
            leaves = [x.to(device, dtype).requires_grad_() for x in tensors]
            output = function(*leaves)
            grad = torch.randn(output.shape, generator=torch.Generator().manual_seed(0))
            results.append([output, *torch.autograd.grad(output, leaves, grad.to(device, dtype))])
        return results

    results = run("xla", torch.float32)
    torch_xla.sync()
    for number, pairs in enumerate(map(zip, on_host(results), run("cpu", torch.float64))):
        for got, want in pairs:
            error = (got - want).abs().max() / want.abs().max().clamp(min=1)
            assert error <= tolerance, (number, [x.shape for x in cases[number][1]])


def test_products_in_every_transposition():
    sizes = [(1, 67, 130), (70, 1, 33), (5, 3, 401), (13, 17, 9), (103, 81, 390), (8, 700, 300)]
    sizes += [(20, 33, 9000), (2, 500, 600)]  # threads share the sum
    cases = []
    for (m, n, k), flip_a, flip_b in itertools.product(sizes, [False, True], [False, True]):
        a = torch.randn(k, m).T if flip_a else torch.randn(m, k)
        b = torch.randn(n, k).T if flip_b else torch.randn(k, n)
        cases.append((torch.mm, [a, b]))
    agree(cases)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_products_of_16_bit_floats(dtype):
    def program(device):
        def small_integers(*shape):  # whose sums are exact in any order
            return torch.randint(-2, 3, shape).to(dtype).to(device)

        results = []
        for m, n, k in [(1, 2100, 131), (5, 13, 2301), (40, 30, 50)]:
            a = small_integers(m, k)
            results += [a @ small_integers(k, n), a @ small_integers(n + 1, k)[1:].T]
        return results

    same_as_cpu(program, rtol=0, atol=0)


def test_products_read_views_in_place():
    x, y = torch.randn(3, 20, 4, 18), torch.randn(3, 18, 23)
    functions = [
        lambda x, y: x[:, 1:, 2] @ y[:, :, 3:],
        lambda x, y: x[:, ::2, 0, ::3] @ y[:, ::3, ::2],
        lambda x, y: x.transpose(1, 2) @ y[1],
        lambda x, y: x.permute(2, 0, 1, 3) @ y,
        lambda x, y: x[0, :1, 0].expand(9, 18) @ y[2, :, :1].expand(18, 30),
        lambda x, y: torch.addbmm(y[0, 0], x[:, :, 1], y),
    ]
    agree([(function, [x, y]) for function in functions])


def random_convolution(draw):
    rank, groups = draw.choice([1, 2, 2, 3]), draw.choice([1, 1, 2, 19])
    inputs, outputs = (1, 1) if groups == 19 else draw.choices([1, 3, 17, 70], k=2)
    taps, stride, dilation = (draw.choices(range(1, most + 1), k=rank) for most in (4, 3, 2))
    padding = draw.choices(range(4), k=rank)
    image = [draw.randint(7, 10) for _ in range(rank)]
    transposed = draw.random() < 0.3
    channels = [inputs * groups, outputs] if transposed else [outputs * groups, inputs]
    weight = torch.randn(*channels, *taps)
    if rank == 2 and draw.random() < 0.5:
        weight = weight.contiguous(memory_format=torch.channels_last)
    return (
        lambda x, w: torch.convolution(
            x, w, None, stride, padding, dilation, transposed, [0] * rank, groups
        ),
        [torch.randn(draw.randint(1, 3), inputs * groups, *image), weight],
    )


def test_convolutions():
    draw = random.Random(0)
    agree([random_convolution(draw) for _ in range(24)])


def test_convolutions_by_winograd():
    cases = [
        (functools.partial(F.conv2d, padding=padding), [torch.randn(x), torch.randn(n, x[1], 3, 3)])
        for x, n, padding in [
            ((3, 70, 13, 11), 83, 1),
            ((1, 64, 31, 30), 140, (0, 3)),
            ((9, 150, 6, 6), 65, 1),
        ]
    ]
    agree(cases, tolerance=2e-6)


def test_an_infinite_pixel_stays_infinite_and_local():
    def program(device):
        x, weight = torch.rand(2, 64, 20, 20), torch.rand(64, 64, 3, 3)
        x[0, 5, 7, 8] = torch.inf
        x, weight = x.to(device), weight.to(device).requires_grad_()
        y = F.conv2d(x, weight, padding=1)
        return y, torch.autograd.grad(y, weight, torch.ones_like(y))

    same_as_cpu(program, rtol=1e-5, atol=0)


def test_sums_and_norms():
    x, y = torch.randn(5, 67, 1100), torch.randn(5, 67, 1100)
    images = torch.randn(3, 21, 9, 50).contiguous(memory_format=torch.channels_last) + 10
    sums = [(lambda x, y, axes=axes: (x * y).sum(axes), [x, y]) for axes in [1, 2, (0, 1), (0, 2)]]
    agree(
        [
            *sums,
            (lambda x: (x - x[:, :1, :1]).sum(1) + (x - x[:1, :, :1]).sum(1), [x]),
            (lambda x: F.layer_norm(x, [1100]).log_softmax(2), [x]),
            (lambda x: F.batch_norm(x, None, None, training=True), [images]),
            (lambda x: F.group_norm(x, 3), [images]),
        ]
    )


def test_long_sums_keep_their_digits():
    x = torch.full((1 << 18, 8), 0.1).to("xla")
    want = torch.tensor(0.1) * (1 << 18)
    torch.testing.assert_close(on_host([x.sum(0), x.sum() / 8]), [want.expand(8), want])


def test_maxima_with_ties_and_nan():
    def program(device):
        x = torch.randn(2, 21, 9, 37).round()
        x[0, 3, 4, 5:7], x[1, 2] = torch.nan, -torch.inf
        x = x.to(device).requires_grad_()
        y, indices = F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True)
        return x.amax(3), y, indices, torch.autograd.grad(y, x, indices.float())

    same_as_cpu(program)


@pytest.mark.parametrize("layer, gates", [(torch.gru, 3), (torch.rnn_tanh, 1), (torch.lstm, 4)])
def test_recurrent_layers(layer, gates):
    def run(x, state, *weights):
        state = [state, state * 2] if layer is torch.lstm else state
        results = layer(x, state, weights, True, 1, 0.0, True, False, False)
        return torch.cat(results)

    shapes = [(9, 29, 5), (1, 29, 75), (gates * 75, 5), (gates * 75, 75), *[(gates * 75,)] * 2]
    agree([(run, [torch.randn(shape) / 8 for shape in shapes])])


@pytest.mark.parametrize("causal", [False, True])
def test_attention(causal):
    cases = []
    for heads, queries, keys, features in [(4, 1, 300, 16), (2, 101, 37, 9), (4, 270, 530, 20)]:
        mask = None
        if not causal:
            mask = torch.rand(2, 1, queries, keys) < 0.7
            mask[0, :, :, : keys * 3 // 4] = False  # a whole block of keys is hidden
            mask[1, :, 0] = False

        def attend(q, kv, mask=mask):
            k, v = kv.transpose(1, 2).chunk(2, dim=3)
            mask = None if mask is None else mask.to(q.device)
            return F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal, enable_gqa=True)

        tensors = [torch.randn(2, heads, queries, features), torch.randn(2, keys, 2, 2 * features)]
        cases.append((attend, tensors))
    agree(cases)


def test_results_repeat_exactly():
    x = torch.randn(8, 24, 30, 30, device="xla")
    weight = torch.randn(40, 24, 3, 3, device="xla", requires_grad=True)
    grads = [
        torch.autograd.grad(F.conv2d(x, weight).square().sum(), weight)[0].cpu() for _ in "abc"
    ]
    assert grads[0].equal(grads[1]) and grads[0].equal(grads[2])


def test_layer_norm_and_softmax_along_rows():
    cases = []
    for rows, length in [(3, 16), (5, 37), (300, 70), (2, 2500), (900, 130)]:
        x, (weight, bias) = torch.randn(rows, length) * 3 + 10, torch.randn(2, length)
        cases += [
            (lambda x, w, b: F.layer_norm(x, w.shape, w, b), [x, weight, bias]),
            (lambda x: F.layer_norm(x, x.shape), [x]),
            (lambda x: x.softmax(1), [x]),
            (lambda x: x.T.log_softmax(0), [x]),
        ]
    agree(cases, tolerance=2e-5)


def test_rows_that_are_not_finite():
    x = torch.randn(5, 20)
    x[0, 3], x[1, 19], x[2, :7], x[3] = torch.nan, torch.inf, -torch.inf, -torch.inf

    def program(device):
        rows = x.to(device)
        functions = torch.softmax, torch.log_softmax, torch._safe_softmax
        return [F.layer_norm(rows, [20]), *(function(rows, 1) for function in functions)]

    same_as_cpu(program)


@pytest.mark.parametrize("shape", [(9, 40), (3, 40, 2, 5)])
@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_cross_entropy_with_ignored_and_weighted_classes(shape, reduction):
    target, weight = torch.randint(40, (shape[0], *shape[2:])), torch.rand(40)
    target[1] = -100

    def loss(x):
        return F.cross_entropy(x, target.to(x.device), weight.to(x), reduction=reduction)

    agree([(loss, [torch.randn(shape)])])
