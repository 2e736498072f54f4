"""Normalisation, losses, attention, recurrent layers and autocast."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._pytree import tree_leaves

import torch_xla
from tests.support import on_host, same_as_cpu

CLOSE = {"rtol": 1e-4, "atol": 1e-4}


def leaf(*shape, device):
    return torch.randn(shape).to(device).requires_grad_()


def gradients(outputs, leaves, **options):
    loss = sum((y * torch.randn(y.shape).to(y.device)).sum() for y in tree_leaves(outputs))
    return torch.autograd.grad(loss, leaves, **options)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_normalisation_keeps_the_format_and_the_statistics(memory_format):
    def program(device):
        x = (torch.randn(3, 4, 5, 6) + 20).to(device, memory_format=memory_format).requires_grad_()
        results = []
        for layer in [
            nn.BatchNorm2d(4, momentum=None),
            nn.BatchNorm2d(4).eval(),
            nn.InstanceNorm2d(4, affine=True, track_running_stats=True),
            nn.GroupNorm(2, 4),
            nn.LayerNorm([5, 6]),
        ]:
            layer.to(device)(x * 2)
            y = layer(x)
            grads = gradients(y, [x, *layer.parameters()])
            results.append([y, torch.tensor(y.stride()), grads, list(layer.buffers())])
        return results

    same_as_cpu(program, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_cross_entropy_with_ignored_targets(reduction):
    def program(device):
        results = []
        for shape, targets in [
            ((3, 4), [1, -100, 3]),
            ((2, 4), [-100, -100]),
            ((1, 4, 2), [[0, 2]]),
        ]:
            x = leaf(*shape, device=device)
            weight = torch.rand(4).to(device)
            loss = F.cross_entropy(x, torch.tensor(targets).to(device), weight, reduction=reduction)
            results.append([loss, gradients(loss, x)])
        return results

    same_as_cpu(program)


def test_losses_check_their_values():
    x = torch.full((2, 3), 1.5, device="xla")
    with pytest.raises(IndexError, match="Target 3 is out of bounds"):
        F.nll_loss(x, torch.tensor([0, 3], device="xla")).item()
    x = torch.full((2, 3), 1.5, device="xla")
    with pytest.raises(RuntimeError, match="input should be between 0 and 1"):
        F.binary_cross_entropy(x, x / 2).item()


def attention_and_gradients(device, query_shape, key_shape, mask=None, **options):
    leaves = [leaf(*shape, device=device) for shape in (query_shape, key_shape, key_shape)]
    mask = None if mask is None else mask.to(device)
    output = F.scaled_dot_product_attention(*leaves, mask, enable_gqa=True, **options)
    return output, gradients(output, leaves)


@pytest.mark.parametrize("key_heads", [4, 2])
def test_attention_masks(key_heads):
    allowed = torch.rand(5, 7) < 0.6
    allowed[2] = False
    cases = [
        {"is_causal": True, "scale": 0.3},
        {"mask": allowed},
        {"mask": allowed.expand(4, 5, 7)},  # three axes take the unfused path
        {"mask": torch.randn(2, 1, 1, 7)},
    ]
    same_as_cpu(
        lambda device: [
            attention_and_gradients(device, (2, 4, 5, 8), (2, key_heads, 7, 8), **case)
            for case in cases
        ],
        **CLOSE,
    )


@pytest.mark.skipif(torch.__version__ < "2.14", reason="the CPU takes both")
def test_attention_refuses_a_mask_together_with_is_causal():
    x = torch.ones(1, 1, 4, 4).to("xla")
    with pytest.raises(RuntimeError, match="should not be set"):
        F.scaled_dot_product_attention(x, x, x, x, is_causal=True)


@pytest.mark.parametrize("causal", [False, True])
def test_long_attention_goes_block_by_block(causal):
    mask = None if causal and torch.__version__ >= "2.14" else torch.randn(2100, 1)
    same_as_cpu(
        lambda device: attention_and_gradients(
            device, (1, 2, 2100, 4), (1, 1, 2050, 4), mask, is_causal=causal
        ),
        **CLOSE,
    )


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (nn.LSTM, {"num_layers": 2, "bidirectional": True, "batch_first": True}),
        (nn.LSTM, {"bias": False}),
        (nn.LSTM, {"proj_size": 2}),
        (nn.LSTM, {"num_layers": 2, "dropout": 1.0}),
        (nn.GRU, {"bidirectional": True}),
        (nn.RNN, {"nonlinearity": "tanh"}),
        (nn.RNN, {"nonlinearity": "relu"}),
    ],
)
@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_recurrent_layers(kind, options):
    def program(device):
        layer = kind(3, 4, **options).to(device)
        x = leaf(3, 2, 3, device=device)
        output, state = layer(x)
        results = output.mul(2), layer(x.flip(0), state)
        return results, gradients(results, [x, *layer.parameters()])

    same_as_cpu(program, **CLOSE)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_layers_differentiate_twice(kind):
    def program(device):
        layer = kind(2, 3).double().to(device)
        x = torch.randn(2, 1, 2).double().to(device).requires_grad_()
        (slope,) = gradients(layer(x), x, create_graph=True)
        return slope, gradients(slope, [x, *layer.parameters()])

    same_as_cpu(program)


def test_packed_sequences():
    def program(device):
        layer, x = nn.LSTM(2, 3, bidirectional=True).to(device), leaf(2, 3, 2, device=device)
        output, state = layer(nn.utils.rnn.pack_padded_sequence(x, [1, 2, 1], enforce_sorted=False))
        padded, lengths = nn.utils.rnn.pad_packed_sequence(output)
        return padded, lengths, state, gradients((padded, state), [x, *layer.parameters()])

    same_as_cpu(program, **CLOSE)


def test_recurrent_layers_under_transforms():
    def program(device):
        layer = nn.GRU(2, 3).to(device)
        x = torch.randn(2, 1, 2).to(device)
        return torch.func.grad(lambda x: layer(x)[0].sum())(x)

    same_as_cpu(program, **CLOSE)


def test_a_recurrent_program_does_not_grow_with_the_length():
    layer = nn.LSTM(2, 3).to("xla")

    def lines(length):
        output, _ = layer(torch.ones(length, 1, 2, device="xla"))
        return torch_xla._XLAC._get_xla_tensors_hlo([output]).count("\n")

    assert lines(500) == lines(5)


def test_a_recurrent_layer_explains_a_wrong_state():
    weights = [weight.to("xla") for weight in nn.GRU(2, 3).parameters()]
    x, state = torch.ones(4, 1, 2, device="xla"), torch.ones(1, 1, 5, device="xla")
    with pytest.raises(RuntimeError):
        torch.gru(x, state, weights, True, 1, 0.0, False, False, False)


def test_autocast_gives_the_types_that_it_gives_on_the_cpu():
    layers = nn.ModuleList(
        [nn.Linear(4, 4), nn.Conv1d(3, 2, 2), nn.LayerNorm(4), nn.GRU(4, 2), nn.RNN(4, 2)]
    )
    data = torch.randn(2, 3, 4)

    def program(device):
        linear, *others = modules = copy.deepcopy(layers).to(device)
        x = data.to(device)
        with torch.autocast(device, dtype=torch.bfloat16):
            low = linear(x)
            results = [
                [layer(x) for layer in others],
                [x @ x.mT, x.double() @ x.double().mT, low.softmax(-1), low.prod(0), low + x],
                [torch.cat([low, x]), torch.stack([low, low]), F.mse_loss(low, low * 2)],
                F.scaled_dot_product_attention(x[None], low[None], low[None]),
            ]
        torch.manual_seed(0)
        return on_host([results, gradients(results, list(modules.parameters()))])

    torch.testing.assert_close(program("xla"), program("cpu"), rtol=0.05, atol=0.1)


def test_autocast_runs_an_lstm_in_low_precision():
    layer, x = nn.LSTM(3, 4), torch.randn(5, 2, 3)
    want = layer(x)[0]
    with torch.autocast("xla"):
        output, (hidden, memory) = layer.to("xla")(x.to("xla"))
    assert output.dtype == hidden.dtype == memory.dtype == torch.bfloat16
    torch.testing.assert_close(output.float().cpu(), want, rtol=0, atol=0.02)


def test_large_reductions_run_in_stages():
    def program(device):
        x = torch.randn(10, 56, 96).to(device)
        return x.sum((0, 1)), (x * x).sum(2), x.amax((1, 2)), (x > 4).any(), x.mean((0, 2))

    same_as_cpu(program, **CLOSE)
