"""Every optimizer trains as on the CPU, without leaving the device."""

import inspect

import pytest
import torch

import torch_xla
import torch_xla.debug.metrics as met
from tests.support import compilations, same_as_cpu

NAMES = [
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "ASGD",
    "NAdam",
    "RAdam",
    "RMSprop",
    "Rprop",
    "SGD",
]
PLAIN = [
    (name, {form: True} if form else {"foreach": False})
    for name in NAMES
    for form in (None, "foreach", "fused")
    if form is None or form in inspect.signature(getattr(torch.optim, name)).parameters
]
FUSED = [
    ("Adam", {"amsgrad": True, "maximize": True, "weight_decay": 0.1}),
    ("AdamW", {"betas": (0.0, 1 - 1e-9)}),
    ("SGD", {"momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.9, "nesterov": True, "maximize": True}),
    ("Adagrad", {"lr_decay": 0.5, "weight_decay": 0.1}),
]


def train(device, name, options, steps=3, dtype=torch.float32):
    """Returns the parameters, and how many programs had been compiled after each step."""
    generator = torch.Generator().manual_seed(0)
    params = [torch.randn(size, generator=generator).to(device, dtype) for size in [(3, 4), (5,)]]
    optimizer = getattr(torch.optim, name)(params, lr=0.1, **options)
    compiled = []
    for _ in range(steps):
        for param in params:
            param.grad = torch.randn(param.shape, generator=generator).to(device, dtype)
        optimizer.step()
        optimizer.param_groups[0]["lr"] *= 0.9
        torch_xla.sync()
        compiled.append(compilations())
    return [param.cpu() for param in params], compiled


@pytest.mark.parametrize(
    ("name", "options"), PLAIN + [(name, {"fused": True, **more}) for name, more in FUSED], ids=str
)
def test_trains_as_on_the_cpu(name, options):
    got, compiled = train("xla", name, options)
    assert met.executed_fallback_ops() == []
    assert compiled[-1] == compiled[-2]
    torch.testing.assert_close(got, train("cpu", name, options)[0])


def test_fused_step_in_bfloat16():
    got, want = (
        train(device, "AdamW", {"fused": True}, dtype=torch.bfloat16)[0]
        for device in ("xla", "cpu")
    )
    torch.testing.assert_close(got, want)


@pytest.mark.parametrize("name", ["Adam", "SGD"])
def test_fused_step_unscales_and_skips(name):
    def run(device):
        param = torch.ones(4).to(device)
        optimizer = getattr(torch.optim, name)([param], lr=0.5, fused=True)
        seen = []
        for overflowed in (0.0, 1.0, 0.0):
            param.grad = torch.arange(4.0).to(device)
            optimizer.grad_scale = torch.tensor(8.0).to(device)
            optimizer.found_inf = torch.tensor(overflowed).to(device)
            optimizer.step()
            seen += [param.cpu().clone(), param.grad.cpu()]
        return seen

    torch.testing.assert_close(run("xla"), run("cpu"))


def test_gradient_scaling():
    def run(device):
        scale = torch.tensor([2.0**126]).to(device)
        tracker = torch.zeros(1, dtype=torch.int32).to(device)
        seen = []
        for value in (1, 2, 3, 4, torch.inf, 5, torch.nan):
            grads = [torch.tensor([6.0, 7.0]).to(device), torch.tensor(float(value)).to(device)]
            found = torch.zeros(1).to(device)
            torch._amp_foreach_non_finite_check_and_unscale_(grads, found, found + 0.25)
            torch._amp_update_scale_(scale, tracker, found, 2.0, 0.5, 2)
            seen += [tensor.cpu().clone() for tensor in (*grads, found, scale, tracker)]
        return seen

    torch.testing.assert_close(run("xla"), run("cpu"), equal_nan=True)


def fit(device, optimizer_class, **options):
    x, y = torch.randn(8, 4).to(device), torch.randn(8, 3).to(device)
    weight = torch.randn(3, 4).to(device).requires_grad_()
    optimizer = optimizer_class([weight], **options)

    def closure():
        optimizer.zero_grad()
        loss = (x @ weight.t() - y).square().mean()
        loss.backward()
        return loss

    return [optimizer.step(closure) for _ in range(2)], weight


def test_muon():
    # It orthogonalises in bfloat16.
    same_as_cpu(lambda device: fit(device, torch.optim.Muon, lr=0.1, ns_steps=1), atol=1e-2, rtol=0)


def test_lbfgs():
    options = {"max_iter": 2, "line_search_fn": "strong_wolfe"}
    same_as_cpu(lambda device: fit(device, torch.optim.LBFGS, **options), atol=1e-4, rtol=1e-4)
