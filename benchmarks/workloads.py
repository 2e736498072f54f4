"""Each workload takes a device and returns a step, whose result depends on all its forward work.

Weights and data are drawn on the CPU, so with one seed every device computes the same numbers.
"""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks import models

Step = Callable[[], Tensor]
_Optimizer = Callable[..., torch.optim.Optimizer]

_ADAM = partial(torch.optim.AdamW, lr=3e-4)
_SGD = partial(torch.optim.SGD, lr=1e-3, momentum=0.9)


def _training(device: str, model: nn.Module, kind: _Optimizer, x: Tensor, y: Tensor) -> Step:
    optimizer = kind(model.to(device).parameters())
    x, y = x.to(device), y.to(device)

    def step() -> Tensor:
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x).flatten(0, -2), y.flatten())
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def tagging(device: str, model: nn.Module, vocabulary: int, *shape: int) -> Step:
    return _training(device, model, _ADAM, *torch.randint(vocabulary, (2, *shape)))


def gpt(device: str, batch: int = 8) -> Step:
    return tagging(device, models.Gpt(2048, 128, 256, 4, 4), 2048, batch, 128)


def _classifying(device: str, model: nn.Module) -> Step:
    return _training(device, model, _SGD, torch.randn(16, 3, 96, 96), torch.randint(100, (16,)))


def _mlp(device: str) -> Step:
    layers = nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 10)
    return _training(
        device, nn.Sequential(*layers), _ADAM, torch.randn(128, 784), torch.randint(10, (128,))
    )


def _inference(device: str) -> Step:
    model, x = models.resnet18(1000).eval().to(device), torch.randn(4, 3, 224, 224).to(device)
    return torch.no_grad()(lambda: model(x).square().mean())


def _heat(device: str) -> Step:
    u = torch.rand(1024, 1024).to(device)

    def step() -> Tensor:
        for _ in range(8):
            inner = u[1:-1, 1:-1]
            inner += 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * inner)
        return u.mean()

    return step


WORKLOADS: dict[str, Callable[..., Step]] = {
    "MLP training": _mlp,
    "ResNet-18 training": lambda device: _classifying(device, models.resnet18(100)),
    "ResNet-18 inference": _inference,
    "MobileNet training": lambda device: _classifying(device, models.mobilenet(100)),
    "GPT training": gpt,
    "Tiny GPT training": lambda device: tagging(device, models.Gpt(128, 16, 32, 2, 8), 128, 4, 16),
    "LSTM training": lambda device: tagging(device, models.Tagger(512, 128), 512, 32, 32),
    "Heat stencil": _heat,
}


class _InBfloat16(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, torch.bfloat16):
            logits: Tensor = super().forward(x)
        return logits.float()


def _large_gpt(device: str) -> Step:
    return tagging(device, _InBfloat16(models.Gpt(32768, 1024, 768, 12, 6)), 32768, 8, 1024)


def _large_resnet(device: str) -> Step:
    images, labels = torch.randn(128, 3, 224, 224), torch.randint(1000, (128,))
    return _training(device, _InBfloat16(models.resnet18(1000)), _SGD, images, labels)


# The others are too small to fill a GPU.
GPU_WORKLOADS: dict[str, Callable[..., Step]] = {
    "GPT training, 8 x 1024 tokens, bf16": _large_gpt,
    "ResNet-18 training, 128 images, bf16": _large_resnet,
}
