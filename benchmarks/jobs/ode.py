"""A neural ODE: tiny tensors, and an adaptive solver that takes another path each time."""

from collections.abc import Sequence
from typing import SupportsFloat

import torch
from torch import nn
from torchdiffeq import odeint

TOLERANCE = 0.02


def job(device: str) -> Sequence[SupportsFloat]:
    spiral, times = (
        torch.tensor([[-0.1, 2.0], [-2.0, -0.1]]).to(device),
        torch.linspace(0, 25, 1000).to(device),
    )
    truth = odeint(lambda t, y: y**3 @ spiral, torch.tensor([[2.0, 0.0]]).to(device), times)
    field = nn.Sequential(nn.Linear(2, 50), nn.Tanh(), nn.Linear(50, 2)).to(device)
    optimizer, total = torch.optim.RMSprop(field.parameters(), 1e-3), 0.0
    for _ in range(150):
        starts = torch.randperm(990)[:20]
        paths = torch.stack([truth[starts + k] for k in range(10)])
        optimizer.zero_grad()
        loss = (odeint(lambda t, y: field(y**3), truth[starts], times[:10]) - paths).abs().mean()
        loss.backward()
        optimizer.step()
        total += loss.item()
    return [total]
