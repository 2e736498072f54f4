"""Exports a model to StableHLO, and runs the folder later without the model's code.

python examples/export_model.py save exported
python examples/export_model.py run exported
"""

import argparse

import torch
from torch import nn

from torch_xla.stablehlo import StableHLOGraphModule, save_torch_model_as_stablehlo

IMAGES = torch.linspace(0, 1, 2 * 3 * 8 * 8).view(2, 3, 8, 8)


def save(folder: str) -> torch.Tensor:
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(144, 3)).eval()
    save_torch_model_as_stablehlo(model, (IMAGES,), folder)
    return model(IMAGES)


def run(folder: str) -> torch.Tensor:
    return StableHLOGraphModule.load(folder)(IMAGES)


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("action", choices=["save", "run"])
parser.add_argument("folder")
arguments = parser.parse_args()
scores = (save if arguments.action == "save" else run)(arguments.folder)
print(*scores.flatten().tolist())
