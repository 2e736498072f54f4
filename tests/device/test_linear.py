"""A linear layer on a batch of sequences, which has an autograd node of its own."""

import pytest
import torch
import torch.nn.functional as F
from torch.autograd import forward_ad
from torch.utils.flop_counter import FlopCounterMode

from tests.support import same_as_cpu


def operands(device):
    made = torch.randn(3, 2, 5).transpose(0, 1), torch.randn(4, 5), torch.randn(4)
    return [tensor.to(device).requires_grad_() for tensor in made]


def test_first_second_and_batched_derivatives():
    def program(device):
        leaves = operands(device)
        output = F.linear(*leaves).relu_() + F.linear(*leaves[:2]).sin()
        first = torch.autograd.grad(output.square().sum(), leaves, create_graph=True)
        total = sum(grad.square().sum() for grad in first)
        second = torch.autograd.grad(total, leaves, retain_graph=True)
        cotangents = torch.randn(2, *output.shape).to(device)
        batched = torch.autograd.grad(output, leaves, cotangents, is_grads_batched=True)
        return output, first, second, batched

    same_as_cpu(program, rtol=1e-4, atol=1e-4)


def test_forward_mode_and_transforms():
    def program(device):
        x, weight, bias = operands(device)
        with forward_ad.dual_level():
            dual = F.linear(x, forward_ad.make_dual(weight, weight.detach().cos()), bias)
            tangent = forward_ad.unpack_dual(dual).tangent
        mapped = torch.func.vmap(lambda w: F.linear(x, w, bias))(torch.stack([weight, -weight]))
        return tangent, mapped, torch.func.jacrev(F.linear, 1)(x, weight, bias)

    same_as_cpu(program)


@pytest.mark.parametrize("device", ["cpu", "xla"])
def test_only_what_the_gradient_needs_is_saved(device):
    x, weight, bias = operands(device)
    x = x.contiguous() * 1
    frozen, trained = F.linear(x, weight.detach(), bias), F.linear(x, weight, bias)
    x.add_(1)
    frozen.sum().backward(retain_graph=True)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        trained.sum().backward()


def test_16_bit_results_are_rounded_once():
    def program(device):
        x = torch.tensor([[[256.0, 1.0]]], dtype=torch.bfloat16, device=device)
        return F.linear(x, torch.ones_like(x[0]), x[0, 0, 1:])

    same_as_cpu(program, rtol=0, atol=0)


def test_modes_see_the_products():
    def program(device):
        leaves = operands(device)
        with FlopCounterMode(display=False) as counter:
            F.linear(*leaves).sum().backward()
        return counter.get_total_flops()

    same_as_cpu(program)
