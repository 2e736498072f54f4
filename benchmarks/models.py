"""The networks of the benchmark: ordinary PyTorch that names no device."""

import torch.nn.functional as F
from torch import Tensor, nn


def normalised(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def classifier(width: int, classes: int) -> nn.Module:
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, classes))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        first, second = normalised(inputs, outputs, 3, stride), normalised(outputs, outputs, 3)
        self.body = nn.Sequential(first, nn.ReLU(True), second)
        self.skip = nn.Identity() if stride == 1 else normalised(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.body(x).add_(self.skip(x)), inplace=True)


def resnet18(classes: int) -> nn.Module:
    layers = [normalised(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)]
    for inputs, outputs in [(64, 64), (64, 128), (128, 256), (256, 512)]:
        layers += [Residual(inputs, outputs, outputs // inputs), Residual(outputs, outputs, 1)]
    return nn.Sequential(*layers, classifier(512, classes))


def mobilenet(classes: int) -> nn.Module:
    layers = [normalised(3, 32, 3, 2), nn.ReLU6(True)]
    for inputs, outputs, stride in [
        (32, 64, 1),
        (64, 128, 2),
        (128, 128, 1),
        (128, 256, 2),
        (256, 256, 1),
    ]:
        layers += [normalised(inputs, inputs, 3, stride, groups=inputs), nn.ReLU6(True)]
        layers += [normalised(inputs, outputs, 1), nn.ReLU6(True)]
    return nn.Sequential(*layers, classifier(256, classes))


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.mix_in = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix_out = nn.Linear(width, width)
        self.think = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width),
            nn.GELU("tanh"),
            nn.Linear(4 * width, width),
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = self.mix_in(x).chunk(3, 2)
        q, k, v = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.mix_out(mixed.transpose(1, 2).flatten(2))
        result: Tensor = x + self.think(x)
        return result


class Gpt(nn.Module):
    def __init__(self, vocabulary: int, length: int, width: int, heads: int, depth: int) -> None:
        super().__init__()
        self.tokens, self.places = nn.Embedding(vocabulary, width), nn.Embedding(length, width)
        blocks = [Block(width, heads) for _ in range(depth)]
        self.body = nn.Sequential(*blocks, nn.LayerNorm(width), nn.Linear(width, vocabulary, False))

    def forward(self, ids: Tensor) -> Tensor:
        logits: Tensor = self.body(self.tokens(ids) + self.places.weight)
        return logits


class Tagger(nn.Module):
    def __init__(self, vocabulary: int, width: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocabulary, width)
        self.lstm = nn.LSTM(width, width, num_layers=2, batch_first=True)
        self.head = nn.Linear(width, vocabulary)

    def forward(self, ids: Tensor) -> Tensor:
        logits: Tensor = self.head(self.lstm(self.tokens(ids))[0])
        return logits
