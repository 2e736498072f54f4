"""`torch.jit.trace` and `make_fx` see the ops that they see on the CPU."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

from tests.support import on_host
from torch_xla.experimental.scan import scan
from torch_xla.experimental.scan_layers import scan_layers

pytestmark = pytest.mark.filterwarnings(
    "ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning", "error:.*step by step"
)


class Model(nn.Module):
    """Has each op that the device takes over, and each that the tracer passes over."""

    def __init__(self):
        super().__init__()
        self.images = nn.Sequential(
            nn.Conv2d(2, 4, 3, padding=1, padding_mode="circular"),
            nn.GroupNorm(2, 4),
            nn.ConvTranspose2d(4, 2, 1, bias=False),
            nn.BatchNorm2d(2),
            nn.Flatten(2),
            nn.Conv1d(2, 3, 1),
            nn.MaxPool1d(4),
        )
        self.recurrent = nn.ModuleList(kind(4, 4) for kind in (nn.LSTM, nn.GRU, nn.RNN))
        self.cell, self.bag = nn.GRUCell(4, 4), nn.EmbeddingBag(4, 4)
        self.layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(2))

    def forward(self, x):
        x = scan_layers(self.layers, self.images(x))
        for layer in self.recurrent:
            x = layer(x)[0]
        x = F.scaled_dot_product_attention(x[None], x[None], x[None])[0].clone()
        torch._foreach_mul_([x], 3)
        total, _ = scan(lambda carry, rows: (self.cell(rows, carry), None), x[0], x)
        return total + self.bag(total.argmax(1, keepdim=True))


@pytest.mark.parametrize("tracer", ["jit", "make_fx", "pre_dispatch"])
def test_a_trace_computes_from_the_input_that_it_is_given(tracer, monkeypatch):
    model, (example, x) = Model().eval(), torch.randn(2, 2, 2, 4, 4)

    def run(device):
        moved = model.to(device)
        if tracer == "jit":
            traced = torch.jit.trace(moved, example.to(device), check_trace=False)
            ops = [node.kind() for node in traced.inlined_graph.nodes() if "aten" in node.kind()]
        else:
            traced, ops = make_fx(moved, pre_dispatch=tracer != "make_fx")(example.to(device)), []
            assert "lazuli" not in traced.code
        given = x.to(device, copy=True).requires_grad_()
        out = traced(given)
        return ops, on_host((out, torch.autograd.grad(out.square().sum(), given)))

    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # its LSTM has no gradient here
    want_ops, want = run("cpu")
    ops, got = run("xla")
    assert ops == want_ops
    torch.testing.assert_close(got, want, rtol=1e-3, atol=1e-4)
