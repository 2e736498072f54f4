"""Large ops that a program leaves to PyTorch's own kernel."""

import pytest
import torch
import torch.nn.functional as F

import torch_xla
from tests.support import executions, late, same_results

pytestmark = pytest.mark.cpu_plugin
OPS = {
    "lgamma": lambda x, index: x.abs().lgamma(),
    "fmod": lambda x, index: (x.fmod(0.3), x.T.remainder(x.T.flip(0)), x.clone().fmod_(2)),
    "fft": lambda x, index: torch.fft.irfft(torch.fft.rfft(x.repeat(2, 1)[1:])),
    "ties": lambda x, index: (*x.round().topk(9), *x.round().median(1)),
    "gather": lambda x, index: x.gather(1, index),
    "scatter": lambda x, index: torch.zeros_like(x).scatter_add_(1, index, x),
    "sum": lambda x, index: x.double().sum(1),
    "grid": lambda x, index: F.grid_sample(
        x[None, None], x.view(1, 200, -1, 2), align_corners=True
    ),
}


@pytest.mark.parametrize(
    ("name", "compiles"), [*((name, False) for name in OPS), ("lgamma", True), ("gather", True)]
)
def test_they_give_the_very_bits_of_the_cpu_inside_one_program(name, compiles):
    x, index = torch.randn(200, 128), torch.randint(128, (200, 128))
    fast = torch.compile(OPS[name], backend="openxla") if compiles else OPS[name]
    same_results(lambda *a: (fast if a[0].is_xla else OPS[name])(*a), x, index, rtol=0, atol=0)
    assert executions() == 1


def test_a_bad_index_raises_and_spares_the_target():
    target, index = torch.ones(200, 128).to("xla"), torch.zeros(200, 128, dtype=torch.int64)
    index[77, 3] = 128
    with pytest.raises(RuntimeError, match="index 128 is out of bounds"):
        target.scatter_add_(1, late(index), torch.ones(200, 128, device="xla"))
        torch_xla.sync()
    assert torch.equal(target.cpu(), torch.ones(200, 128))


def test_a_shown_program_borrows_nothing():
    y = torch.rand(200, 128).to("xla").lgamma()
    assert "custom_call" not in torch_xla._XLAC._get_xla_tensors_hlo([y])
