"""Updates in place that go to our own kernels on the CPU."""

import pytest
import torch

import torch_xla
from tests.support import same_as_cpu

SIZES = [(1,), (7, 3), (256,), (257,), (300, 230)]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (torch.optim.SGD, {"lr": 0.1}),
        (torch.optim.SGD, {"lr": 0.1, "momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
        (torch.optim.AdamW, {"lr": 0.1, "betas": (0.3, 0.9)}),
        (torch.optim.Adam, {"lr": 0.1, "amsgrad": True, "maximize": True}),
    ],
)
def test_optimizers_with_clipping_and_an_average(kind, options):
    def program(device):
        parameters = [torch.randn(size).to(device) for size in SIZES]
        averages = [parameter.clone() for parameter in parameters]
        optimizer = kind(parameters, **options)
        for _ in range(3):
            for parameter in parameters:
                parameter.grad = torch.randn(parameter.shape).to(device)
            torch.nn.utils.clip_grad_norm_(parameters, 50.0)
            optimizer.step()
            for average, parameter in zip(averages, parameters, strict=True):
                average.lerp_(parameter, 0.1)
            torch_xla.sync()
        return [parameters, averages, [parameter.grad for parameter in parameters]]

    same_as_cpu(program, rtol=1e-4, atol=1e-5)


def test_updates_that_read_each_others_old_values():
    def program(device):
        arrays = [torch.randn(1000).to(device) for _ in range(5)]
        old = [array.clone() for array in arrays]
        for i, array in enumerate(arrays):
            array.mul_(2).sub_(old[i - 1])
        total = old[0].sum()
        del old
        return [arrays, total]

    same_as_cpu(program)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int16])
def test_a_stencil_in_three_dimensions(dtype):
    def program(device):
        u = torch.randint(9, (20, 30, 50)).to(device, dtype)
        for _ in range(2):
            u[1:-1, 2:, 1:-1] += u[2:, 1:-1, :-2] - u[:-2, :-2, 2:]
        return u

    same_as_cpu(program)


@pytest.mark.parametrize("swaps", [False, True])
def test_updates_that_choose_another_array(swaps):
    def program(device):
        arrays = [torch.randn(203).to(device) for _ in range(4)]
        old, condition = [array.clone() for array in arrays], torch.tensor(swaps).to(device)
        for i, array in enumerate(arrays):
            array.copy_(torch.where(condition, old[i - 1], 1 / array - (-array).abs() * array))
        del old
        return arrays

    same_as_cpu(program)
