"""Pieces of work that are compiled from both PyTorch and JAX. jax_rows.py has the same names."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import nn

import torch_xla

Results = Sequence[torch.Tensor]


def _given(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.zeros(shape, dtype=dtype).to("xla")


def _with_gradients(result: torch.Tensor, leaves: Results) -> Results:
    return [result.detach(), *torch.autograd.grad(result, leaves, _given(*result.shape))]


def attention() -> Results:
    heads = [_given(8, 12, 1024, 64).requires_grad_() for _ in "qkv"]
    query, key, value = heads
    return _with_gradients(F.scaled_dot_product_attention(query, key, value, is_causal=True), heads)


def resnet_block() -> Results:
    layers = (
        nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(inputs, 128, size, stride, size // 2, bias=False), nn.BatchNorm2d(128)
            )
            for inputs, size, stride in ((64, 3, 2), (128, 3, 1), (64, 1, 2))
        )
        .bfloat16()
        .to("xla")
    )
    first, second, shortcut = layers
    x = _given(32, 64, 56, 56).requires_grad_()
    y = (second(first(x).relu()) + shortcut(x)).relu()
    statistics = filter(torch.is_floating_point, layers.buffers())
    return [*_with_gradients(y, [x, *layers.parameters()]), *statistics]


def depthwise() -> Results:
    leaves = [_given(32, 96, 56, 56).requires_grad_(), _given(96, 1, 7, 7).requires_grad_()]
    return _with_gradients(F.conv2d(leaves[0], leaves[1], padding=3, groups=96), leaves)


def _line() -> torch.Tensor:
    return _given(1 << 20, dtype=torch.float32)


def mlp_step() -> Results:
    layers = nn.LayerNorm(768), nn.Linear(768, 3072), nn.GELU(), nn.Linear(3072, 768)
    model = nn.Sequential(*layers).bfloat16().to("xla")
    optimizer = torch.optim.AdamW(model.parameters())
    for tokens in (2, 1024):  # the first step makes the optimizer's state
        torch_xla.sync()
        x = _given(8, tokens, 768)
        loss = (x + model(x)).float().square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    moments = [
        state[name] for state in optimizer.state.values() for name in ("exp_avg", "exp_avg_sq")
    ]
    return [loss.detach(), *model.parameters(), *moments]


ROWS: dict[str, Callable[[], Results]] = {
    "Causal attention": attention,
    "ResNet block": resnet_block,
    "Depthwise convolution": depthwise,
    "Sort": lambda: _line().sort(),
    "Top 100": lambda: _line().topk(100),
    "Top 8": lambda: _line().topk(8),
    "Cumsum": lambda: [_line().cumsum(0)],
    "MLP with AdamW": mlp_step,
    "int8 product": lambda: [torch._int_mm(*(_given(1024, 1024, dtype=torch.int8) for _ in "ab"))],
}
