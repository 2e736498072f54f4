"""Which work goes to a kernel, and that the other ways of doing it are right too."""

import pytest
import torch
import torch.nn.functional as F

import torch_xla
from tests.passes.stages import around, rand
from tests.support import ROOT, run_script


def gradient(function, *shapes, of=0):
    leaves = [rand(*shape).requires_grad_() for shape in shapes]
    output = function(*leaves)
    return torch.autograd.grad(output, leaves[of], rand(*output.shape))[0]


def stencil():
    u = rand(256, 256)
    u[1:-1] = u[2:] + u[:-2]
    return u


def recurrent(x, weight):
    return torch.rnn_tanh(x, rand(1, 2, 8), [weight, weight], False, 1, 0, True, False, False)[0]


def attend(q):
    return F.scaled_dot_product_attention(q, q, q)


def normalize(x):
    return F.layer_norm(x, x.shape[1:])


IMAGES, FILTERS = (2, 4, 8, 8), (4, 4, 3, 3)
CHOSEN = {
    "call_layer_kernels": {
        "convolution": lambda: F.conv2d(rand(*IMAGES), rand(*FILTERS)),
        "input_gradient": lambda: gradient(F.conv2d, IMAGES, FILTERS),
        "weight_gradient": lambda: gradient(F.conv2d, IMAGES, FILTERS, of=1),
        "attention": lambda: attend(rand(*IMAGES)),
        "attention_gradients": lambda: gradient(attend, IMAGES),
        "softmax": lambda: rand(4, 32).T.softmax(0),
        "layer_norm": lambda: normalize(rand(4, 32)),
        "layer_norm_gradients": lambda: gradient(normalize, (4, 32)),
        "max_pool": lambda: F.max_pool2d(rand(*IMAGES), 2),
        "unpool": lambda: gradient(lambda x: F.max_pool2d(x, 2), IMAGES),
        "recurrence": lambda: recurrent(rand(5, 2, 8), rand(8, 8)),
        "recurrence_gradients": lambda: gradient(recurrent, (5, 2, 8), (8, 8)),
    },
    "call_library_functions": {"elementary": lambda: rand(4096).sin()},
    "call_product_kernels": {
        "product": lambda: rand(16, 16) @ rand(16, 16).T,
        "double_product": lambda: rand(32, 32).double() @ rand(32, 32).double(),
    },
    "call_line_kernels": {
        "sum": lambda: rand(4, 100).sum(1),
        "extremes": lambda: rand(4, 100).argmax(1),
        "scan": lambda: rand(4, 100).cumsum(1),
        "sort": lambda: rand(4, 100).sort().values,
    },
    "call_join_kernel": {"join": lambda: torch.cat([rand(256, 64), rand(256, 64)], 1)},
    "call_paste_kernel": {"paste": stencil},
}


@pytest.mark.parametrize("name, kernel", [(name, each) for name in CHOSEN for each in CHOSEN[name]])
def test_a_kernel_is_chosen(name, kernel):
    before, after = around(name, CHOSEN[name][kernel]())
    assert (before[f"lazuli_{kernel}"], after[f"lazuli_{kernel}"]) == (0, 1)


def test_small_work_is_left_for_xla_to_fuse():
    x = rand(4, 8)
    _, after = around("set_precision", [x.sum(1), x.sin(), x.softmax(1), x[:, :1] @ x[:1]])
    assert after["custom_call"] == 0


def test_an_optimizer_is_one_call():
    weights = [rand(5).requires_grad_() for _ in range(6)]
    for weight in weights:
        weight.grad = rand(5)
    torch_xla.sync()
    torch.optim.SGD(weights, 0.1).step()
    before, after = around("gather_updates", weights)
    assert (before["add"], after["add"], after["lazuli_formulas"]) == (6, 0, 1)


@pytest.mark.cpu_plugin
@pytest.mark.parametrize(
    "settings",
    [{"XLA_CPU_KERNELS": "avx2"}, {"XLA_CPU_KERNELS": "none"}, {"XLA_CPU_AS_ACCELERATOR": "1"}],
    ids=["avx2", "none", "portable"],
)
def test_the_other_ways_are_right(settings, tmp_path):
    arguments = ["-q", "-p", "no:cacheprovider", str(ROOT / "tests/cpu/test_kernels.py")]
    run_script(f"import sys, pytest; sys.exit(pytest.main({arguments}))", tmp_path, **settings)
