"""Mixed precision, narrow storage, and the precision of products."""

import pytest
import torch
from torch import nn

import torch_xla
import torch_xla.backends
import torch_xla.core.xla_model as xm
import torch_xla.debug.metrics as met
from tests.support import compilations, run_script, same_as_cpu
from torch_xla.amp import GradScaler, autocast, syncfree


def test_autocast():
    x = torch.ones(2, 2).to("xla")
    for options, dtype in [
        ({}, torch.bfloat16),
        ({"dtype": torch.float16}, torch.float16),
        ({"enabled": False}, torch.float32),
    ]:
        with autocast(x.device, **options):
            assert (x @ x).dtype == dtype and (x.cpu() @ x.cpu()).dtype == torch.float32


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"momentum": 0.9, "dampening": 0.5, "weight_decay": 0.1}),
        ("SGD", {"momentum": 0.9, "nesterov": True, "maximize": True}),
        ("Adam", {"amsgrad": True, "weight_decay": 0.1}),
        ("AdamW", {}),
    ],
)
def test_scaled_training_skips_overflows_without_reading(name, options):
    def program(device):
        model, x, steps = nn.Linear(3, 2).to(device), torch.randn(4, 3), []
        module = syncfree if device == "xla" else torch.optim
        optimizer = getattr(module, name)(model.parameters(), lr=0.1, **options)
        optimizer.register_step_post_hook(lambda *_: steps.append(None))
        settings = {"init_scale": 8.0, "growth_interval": 2}
        scaler = GradScaler(**settings) if device == "xla" else torch.GradScaler("cpu", **settings)
        for factor in (torch.inf, 1, 1, torch.nan, 1):
            optimizer.zero_grad()
            scaler.scale(model((x * factor).to(device)).square().mean()).backward()
            scaler.step(optimizer)
            scaler.update()
            torch_xla.sync()
        assert met.counter_value("aten::_local_scalar_dense") is None
        assert len(steps) == (5 if device == "xla" else 3)
        return [list(model.parameters()), scaler.get_scale()]

    same_as_cpu(program)


@pytest.mark.parametrize(("use_zero_grad", "expected"), [(False, 1.0), (True, 0.5)])
def test_the_scaler_with_other_optimizers(use_zero_grad, expected):
    weight = nn.Parameter(torch.ones(1).to("xla"))
    optimizer = torch.optim.SGD([weight], lr=1, weight_decay=0.5)
    scaler = GradScaler(use_zero_grad=use_zero_grad)
    scaler.scale(weight.sum() * torch.inf).backward()
    scaler.step(optimizer)
    assert weight.item() == expected


def test_the_precision_of_products_is_part_of_the_program():
    x = torch.ones(5, 5).to("xla")
    try:
        for count, precision in enumerate(["default", "high"], 1):
            torch_xla.backends.set_mat_mul_precision(precision)
            y = x @ x
            assert torch_xla.backends.get_mat_mul_precision() == precision
            assert f"precision {precision.upper()}>" in xm.get_stablehlo([y])
            assert y.tolist()[0][0] == 5 and compilations() == count
        with pytest.raises(ValueError, match="'medium'"):
            torch_xla.backends.set_mat_mul_precision("medium")
    finally:
        torch_xla.backends.set_mat_mul_precision("highest")


def test_floats_are_stored_as_bfloat16_on_request(tmp_path):
    source = """
        import os, warnings, torch, torch_xla, torch_xla.core.xla_model as xm
        device = torch_xla.device()
        os.environ['XLA_USE_BF16'] = '1'  # this late, as accelerate does

        host = torch.randn(64, 64)
        x, rounded = host.t().to(device), host.t().bfloat16().float()
        assert x.dtype == torch.float32 and torch.equal(x.cpu(), rounded)
        assert xm.get_memory_info()['bytes_used'] == 2 * x.numel()
        x[1:].mul_(1.01)
        rounded[1:].mul_(1.01)
        assert 'xbf16>' in xm.get_stablehlo([x])
        assert torch.equal(x.cpu(), rounded.bfloat16().float())
        assert torch.equal(x.unique().cpu(), x.cpu().unique())
        assert (torch.tensor(256.0).to(device) + 1).item() == 257

        del os.environ['XLA_USE_BF16']
        with warnings.catch_warnings(record=True) as caught:
            torch_xla.sync()
        assert 'has changed' in str(caught[0].message)
    """
    run_script(source, tmp_path)
