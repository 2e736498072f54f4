"""The `_foreach_*` ops, which are one node where that means what PyTorch's loop does."""

import pytest
import torch

import torch_xla.debug.metrics as met
from tests.support import same_as_cpu

NUMBERS = [0.5, -2.0, 3.0]
CALLS = [
    *((name, lambda a, b: ()) for name in ["abs", "neg", "reciprocal", "rsqrt", "sign", "sqrt"]),
    *(
        (name, rest)
        for name in ["add", "sub", "mul", "div"]
        for rest in [lambda a, b: (0.3,), lambda a, b: (NUMBERS,), lambda a, b: (a,)]
    ),
    *((name, lambda a, b: (a[0][0, 0],)) for name in ["mul", "div"]),
    *(
        (name, rest)
        for name in ["addcmul", "addcdiv"]
        for rest in [lambda a, b: (a, a), lambda a, b: (a, b, 0.3), lambda a, b: (a, b, NUMBERS)]
    ),
    ("lerp", lambda a, b: (a, 0.7)),
]


def tensors(device):
    made = [torch.rand(4, 3).T, torch.rand(5, dtype=torch.float64), torch.rand(2).bfloat16()]
    return [(tensor + 1).to(device) for tensor in made]


@pytest.mark.parametrize("suffix", ["", "_"])
def test_lists_are_one_node(suffix):
    def program(device):
        results = []
        for name, rest in CALLS:
            first, arguments = tensors(device), rest(tensors(device), tensors(device))
            met.clear_counters()
            made = getattr(torch, f"_foreach_{name}{suffix}")(first, *arguments)
            if device == "xla":
                assert met.counter_value(f"xla::_foreach_{name}{suffix}") == 1
            results.append([made, first, [(t._version, *t.stride()) for t in [*made, *first]]])
        return results

    same_as_cpu(program)


def test_items_see_what_earlier_ones_wrote():
    def program(device):
        a, b, flat = (torch.randn(6).to(device) for _ in range(3))
        torch._foreach_add_([a, b, a], [b, a, a], alpha=2)
        torch._foreach_mul_([flat[:4], flat[2:]], 3.0)
        torch._foreach_mul_([a, b], [torch.tensor(2.0), a])
        return a, b, flat

    same_as_cpu(program)


def test_a_faulty_item_raises_after_the_earlier_ones():
    def program(device):
        items = [torch.ones(2, device=device), torch.ones(2, dtype=torch.int64, device=device)]
        with pytest.raises(RuntimeError, match="can't be cast"):
            torch._foreach_mul_(items, 0.5)
        with pytest.raises(RuntimeError, match="same number of tensors"):
            torch._foreach_add_(items, items[:1])
        return items

    same_as_cpu(program)


def test_gradients():
    def program(device):
        leaves = [tensor.requires_grad_() for tensor in tensors(device)]
        roots = torch._foreach_sqrt(torch._foreach_mul(leaves, leaves))
        products = torch._foreach_mul(roots, NUMBERS)
        torch._foreach_addcmul_(products, roots, leaves, 0.5)
        return torch.autograd.grad([product.sum() for product in products], leaves)

    same_as_cpu(program)
