"""Trains a small model with Adam for many steps, and fails unless resident memory stays flat."""

import argparse
import os
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

import torch_xla

READINGS = 10
ALLOWED_GROWTH = 2  # MiB, which 24 bytes a step would exceed in 90,000 steps


def resident_mib():
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGESIZE") / 2**20


def trainer(steps):
    """A step has an upload, a moving offset, a check, random numbers and a new learning rate."""
    torch.manual_seed(0)
    layers = [nn.Embedding(50, 16), nn.LayerNorm(16), nn.Dropout(0.1), nn.Linear(16, 50)]
    model = nn.Sequential(*layers).to("xla")
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    noise = torch.randn(1000, 50).to("xla")

    def step(number):
        ids = torch.randint(50, (8,)).to("xla")
        optimizer.zero_grad()
        loss = F.cross_entropy(model(ids) + noise[number % 990 :][:8], (ids + 1) % 50)
        loss.backward()
        optimizer.step()
        schedule.step()
        torch_xla.sync()
        return loss.detach()

    return step


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000)
    interval = max(parser.parse_args().steps // READINGS, 1)
    step, readings = trainer(interval * READINGS), []
    for number in range(1, interval * READINGS + 1):
        loss = step(number)
        if number % 100 == 0 or number % interval == 0:
            latest = loss.item()
        if number % interval == 0:
            readings.append(resident_mib())
            print(f"step {number:7}: loss {latest:.4f}, {readings[-1]:.2f} MiB", flush=True)
    growth = max(readings) - readings[0]
    print(f"Resident memory grew by {growth:.2f} MiB after step {interval}.")
    return growth > ALLOWED_GROWTH


if __name__ == "__main__":
    sys.exit(main())
