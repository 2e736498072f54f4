"""The usual first convolutional network, with a short last batch and no sync()."""

from collections.abc import Sequence
from typing import SupportsFloat

import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

TOLERANCE = 0.02


def job(device: str) -> Sequence[SupportsFloat]:
    digits = load_digits()
    images = F.interpolate(torch.tensor(digits.images).float()[:, None] / 16, 28, mode="bilinear")
    labels = torch.tensor(digits.target)
    model = nn.Sequential(
        nn.Conv2d(1, 10, 5),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.BatchNorm2d(10),
        nn.Conv2d(10, 20, 5),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.BatchNorm2d(20),
        nn.Flatten(),
        nn.Linear(320, 50),
        nn.ReLU(),
        nn.Linear(50, 10),
    ).to(device)
    optimizer, total, right = torch.optim.SGD(model.parameters(), 0.01, 0.5), 0.0, 0.0
    for _ in range(30):
        model.train()
        for x, y in DataLoader(TensorDataset(images[:1500], labels[:1500]), 128, shuffle=True):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x.to(device)), y.to(device))
            loss.backward()
            optimizer.step()
            total += loss.item()
        model.eval()
        with torch.no_grad():
            for x, y in DataLoader(TensorDataset(images[1500:], labels[1500:]), 128):
                right += (model(x.to(device)).argmax(1) == y.to(device)).sum().item()
    return total, right
