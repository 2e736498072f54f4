"""In evaluation, encoders and attention give what the CPU's fast path gives."""

import pytest
import torch
from torch import nn

from tests.support import executions, same_as_cpu

pytestmark = pytest.mark.filterwarnings("ignore:.*nested", "ignore::DeprecationWarning")

CLOSE = {"rtol": 1e-4, "atol": 1e-4}
RIGHT = torch.arange(4) >= torch.tensor([[4], [2], [0]])
HOLES = torch.tensor([[0, 0, 0, 0], [0, 1, 0, 1], [1, 0, 0, 0]]).bool()
CAUSAL = torch.ones(4, 4).triu(1).bool()


def encoder(heads=2, **options):
    layer = nn.TransformerEncoderLayer(6, heads, 8, dropout=0.0, batch_first=True)
    return nn.TransformerEncoder(layer, 2, **options).eval()


@pytest.mark.parametrize(
    ("options", "padding", "mask"),
    [
        ({}, RIGHT, None),
        ({}, RIGHT * -1e9, None),
        ({}, HOLES, None),
        ({}, HOLES, CAUSAL),
        ({"mask_check": False}, HOLES, None),
        ({"enable_nested_tensor": False}, RIGHT, None),
        ({"heads": 3}, RIGHT, None),
    ],
)
def test_an_encoder_with_padding(options, padding, mask):
    def program(device):
        model, x = encoder(norm=nn.LayerNorm(6), **options), torch.randn(3, 4, 6).to(device)
        nn.init.normal_(model.norm.bias)
        masks = None if mask is None else mask.to(device), padding.to(device)
        with torch.no_grad():
            fast = model.to(device)(x, *masks)
        return fast, model(x, *masks)

    same_as_cpu(program, host_ops=["aten::_nested_tensor_from_mask_left_aligned"], **CLOSE)


def test_what_lies_in_the_padding_is_never_read_and_the_mask_cuts_no_graph():
    def program(device):
        x = torch.randn(3, 4, 6).masked_fill(RIGHT[..., None], torch.nan).to(device)
        model = encoder().requires_grad_(False).to(device)
        return model(x, src_key_padding_mask=RIGHT.to(device))

    same_as_cpu(program, **CLOSE)
    assert executions() == 1


@pytest.mark.parametrize("need_weights", [False, True])
def test_attention_to_nothing(need_weights):
    @torch.no_grad()
    def program(device):
        attention, x = encoder().layers[0].self_attn.to(device), torch.randn(3, 4, 6).to(device)
        masks = {"key_padding_mask": HOLES.to(device), "attn_mask": CAUSAL.to(device)}
        return attention(x, x, x, need_weights=need_weights, **masks)

    same_as_cpu(program, **CLOSE)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_a_traced_encoder_follows_its_mask():
    @torch.no_grad()
    def program(device):
        inputs = {"src": torch.randn(3, 4, 6).to(device), "src_key_padding_mask": RIGHT.to(device)}
        model = encoder().to(device)
        traced = torch.jit.trace(model, example_kwarg_inputs=inputs, check_trace=False)
        return traced(inputs["src"], src_key_padding_mask=RIGHT.flip(0).to(device))

    same_as_cpu(program, **CLOSE)


def test_the_modules_can_still_be_scripted_and_compiled():
    model, x = encoder(enable_nested_tensor=False), torch.randn(3, 4, 6)
    with torch.no_grad():
        want = model(x, None, RIGHT)
        scripted = torch.jit.script(model)(x, None, RIGHT)
        compiled = torch.compile(model.to("xla"), backend="openxla", fullgraph=True)
        got = compiled(x.to("xla"), None, RIGHT.to("xla")).cpu()
    torch.testing.assert_close([scripted, got], [want, want], equal_nan=True, **CLOSE)
