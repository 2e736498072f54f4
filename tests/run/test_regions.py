"""Graphs that repeat are compiled a region at a time, and equal regions once."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import torch_xla
import torch_xla.debug.metrics as met
from tests.support import compilations, executions, late, same_as_cpu

pytestmark = pytest.mark.cpu_plugin


def training(layers, width):
    def program(device):
        blocks = [f for _ in range(layers) for f in (nn.Linear(width, width), nn.LayerNorm(width))]
        model = nn.Sequential(*blocks).to(device)
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        model(torch.randn(4, width).to(device)).sin().sum().backward()
        optimizer.step()
        return list(model.parameters())

    return program


def test_what_is_compiled_does_not_grow_with_the_depth():
    counts = []
    for layers, width in (200, 16), (600, 17):
        met.clear_all()
        same_as_cpu(training(layers, width), rtol=1e-2, atol=1e-2)
        counts.append((compilations(), executions()))
    assert counts[1][0] <= counts[0][0] + 1 and counts[1][1] > 2 * counts[0][1], counts


def test_a_few_layers_stay_one_program():
    same_as_cpu(training(8, 18), rtol=1e-3, atol=1e-4)
    assert executions() == 1


def test_full_graph_stays_one_program():
    x = torch.zeros(3).to("xla")
    with torch_xla.compile(full_graph=True):
        for _ in range(400):
            x = x + 1
    assert x.tolist() == [400] * 3 and executions() == 1


def test_an_op_with_very_many_operands_is_not_compiled():
    parts = [torch.full((2,), float(i)).to("xla") for i in range(1100)]
    assert torch.stack(parts)[:, 0].tolist() == list(range(1100))
    assert compilations() == 0


def test_a_failure_in_one_region_undoes_the_writes_of_later_ones():
    table, count = torch.ones(150, 2).to("xla"), torch.zeros(2).to("xla")
    index = late([0])
    with pytest.raises(IndexError):
        for _ in range(300):
            count += F.embedding(index, table)[0]
            index = index + 1
        torch_xla.sync()
    assert count.tolist() == [150, 150]
