"""Trains a small convolutional net to tell noisy drawings of discs, rings, squares and crosses."""

import argparse

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import torch_xla
import torch_xla.core.xla_model as xm
from torch_xla.distributed.parallel_loader import MpDeviceLoader


def drawings(count: int) -> TensorDataset:
    labels = torch.randint(4, (count,))
    centres = torch.randint(7, 17, (2, count, 1, 1))
    size = torch.randint(4, 8, (count, 1, 1))
    x, y = (torch.arange(24) - centres[0]).abs(), (torch.arange(24)[:, None] - centres[1]).abs()
    radius, box = (x * x + y * y).sqrt(), torch.maximum(x, y) < size
    shapes = [radius < size, (radius - size).abs() < 1, box, box & (torch.minimum(x, y) < 1)]
    images = torch.stack(shapes)[labels, torch.arange(count)].float()[:, None]
    return TensorDataset(images + 0.2 * torch.randn_like(images), labels)


def block(inputs: int, outputs: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=4)
options = parser.parse_args()

torch.manual_seed(0)
device = torch_xla.device()
model = nn.Sequential(
    block(1, 16), block(16, 32), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(32, 4)
).to(device)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)

# The loader uploads in the background, and ends a step before each batch.
loader = MpDeviceLoader(DataLoader(drawings(2048), batch_size=64, shuffle=True), device)
test_images, test_labels = xm.send_cpu_data_to_device(drawings(512).tensors, device)

for epoch in range(1, options.epochs + 1):
    model.train()
    for images, labels in loader:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
    model.eval()
    with torch.no_grad():
        accuracy = (model(test_images).argmax(1) == test_labels).float().mean()
    print(f"epoch {epoch}: loss {loss.item():.3f}, accuracy {accuracy.item():.3f}")
