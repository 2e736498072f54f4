"""Products with int8 weights, as torchao calls them. The first tier's test runs these too."""

import pytest
import torch

import torch_xla
from tests.support import same_results

pytestmark = pytest.mark.cpu_plugin
SIZES = [(1, 7, 5), (1, 1024, 33), (3, 2500, 70), (40, 1100, 1), (70, 300, 45)]


def int8s(*shape):
    return torch.randint(-128, 128, shape, dtype=torch.int8)


def pending_ops(tensor):
    return torch_xla._XLAC._get_xla_tensors_text([tensor])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("rows", "depth", "columns"), SIZES)
def test_floats_times_weights_that_are_converted(rows, depth, columns, dtype):
    x = torch.randint(-2, 3, (rows, depth)).to(dtype)  # so that each sum is exact
    same_results(lambda x, w: x.mm(w.t().to(dtype)), x, int8s(columns, depth), rtol=0, atol=0)


def test_the_weights_are_read_as_they_were_at_the_conversion():
    def compute(x, weights):
        weights = weights.clone()
        converted = weights.t().float()
        weights.zero_()
        product = x.mm(converted)
        assert not x.is_xla or "mm_by_bytes" in pending_ops(product)
        return product, converted, weights

    same_results(compute, torch.ones(2, 40), int8s(9, 40))


def test_a_copy_that_only_transposes_the_weights_is_dropped():
    def compute(x, weights):
        weights = weights.clone()
        copy = weights[2:, 1:].t().contiguous()
        weights.zero_()
        product = x.int().mm(copy.int())
        assert not x.is_xla or pending_ops(product).count("aten::clone") == 1
        return product, copy, x[:, 1:].int().mm(copy[1:].int())

    same_results(compute, int8s(2, 40), int8s(11, 41))


@pytest.mark.parametrize(("rows", "depth", "columns"), SIZES)
def test_integer_products_are_exact(rows, depth, columns):
    def compute(a, b):
        return a.int().mm(b.t().int()), torch._int_mm(
            a, b.t()
        ) if a.is_xla else a.int() @ b.t().int()

    a, b = int8s(rows, depth), int8s(columns, depth)
    same_results(compute, a, b)
    a[:, 1:], b[:, 1:] = -128, -128  # the largest sums, and odd ones among them
    same_results(compute, a, b)
