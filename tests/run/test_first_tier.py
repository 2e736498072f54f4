"""The first tier: recipes are followed and give the CPU's results, in several threads too."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import torch_xla
import torch_xla.debug.metrics as met
from tests.support import ROOT, late, run_script, same_results

pytestmark = pytest.mark.cpu_plugin
is_that_run = os.environ["XLA_TIER"] == "direct"
in_first_tier = pytest.mark.skipif(not is_that_run, reason="the last test runs it")
SPECIAL = torch.tensor([0.0, -0.0, 1e-42, -1e-30, 1, -2.5, 90, -110, 3e38, torch.inf, torch.nan])


def by_recipes(compute, *inputs, **tolerances):
    same_results(compute, *inputs, **tolerances)
    assert [name for name in met.counter_names() if name.startswith("interpreted::")] == []


def layouts(shape):
    x = torch.randn(*shape)
    yield x, lambda x: x
    yield x.transpose(0, -1).contiguous(), lambda x: x.transpose(0, -1)
    yield torch.randn(*shape[:-1], 2 * shape[-1] + 1), lambda x: x[..., 1::2]
    yield torch.randn(*shape[:-1], 1), lambda x: x.expand(shape)
    yield torch.randn(shape[-1]), lambda x: x


@in_first_tier
@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (700, 4, 16), (3, 2100), (5, 3, 2, 7, 33)])
def test_loops_read_any_layout(shape):
    for a, view_a in layouts(shape):
        for b, view_b in layouts(shape):

            def compute(a, b, view_a=view_a, view_b=view_b):
                a, b = view_a(a), view_b(b)
                return a - b, torch.where(a > b, a, 2 * b), torch.cat([a, a * a], -1)

            by_recipes(compute, a, b, rtol=0, atol=0)


@in_first_tier
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize("name", ["exp", "tanh", "sigmoid", "sqrt", "rsqrt", "log", "neg", "relu"])
def test_functions_keep_special_values(name, dtype):
    tolerance = 4 * torch.finfo(dtype).eps
    by_recipes(getattr(torch, name), SPECIAL.to(dtype), rtol=tolerance, atol=1e-44)


@in_first_tier
@pytest.mark.parametrize("dtype", [torch.int8, torch.bfloat16])
@pytest.mark.parametrize("shape", [(16, 16), (24, 8), (200, 144), (3, 64, 83)])
def test_narrow_elements_are_transposed(shape, dtype):
    by_recipes(
        lambda x: x.mT.contiguous(), torch.randint(-128, 128, shape).to(dtype), rtol=0, atol=0
    )


@in_first_tier
def test_large_results_of_any_size_share_spare_memory_and_keep_their_values():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * 4096

    source, kept, before = torch.zeros(1 << 20).to("xla"), {}, resident()
    for number in range(600):
        place, count = torch.randint(12, ()).item(), torch.randint(1 << 15, 1 << 20, ()).item()
        kept[place] = source[:count] + number, number
        torch_xla.sync(wait=True)
        for tensor, value in kept.values() if number % 20 == 0 else ():
            assert tensor.amin().item() == tensor.amax().item() == value
    assert resident() - before < 100 << 20 or "asan" in os.environ.get("LD_PRELOAD", "")


@in_first_tier
def test_writes_go_through_views_and_spare_the_rest():
    def compute(x, y):
        x, kept = x.clone(), x.clone()
        x[1:, ::3].mul_(y[1:, ::3]).add_(1)
        x.T[5].copy_(y[:, 0].long())
        return x, kept

    by_recipes(compute, 9 * torch.randn(70, 900), torch.randn(70, 900), rtol=0, atol=0)


@in_first_tier
def test_chains_keep_the_order_of_reads_and_writes():
    def compute(x, y):
        x, y = x.clone(), y.clone()
        kept = (x * 2 + y).abs()
        passing = (kept - 1).double().mul(3).float()
        shifted = x[1:] + y[:-1]
        x.add_(passing)
        y[1:].sub_(x[:-1])  # out of step with both writes
        scaled = y * x[7]
        x.neg_().masked_fill_(y > 0, 5)
        for _ in range(40):
            scaled = scaled * 0.5 + x
        return x, y, kept, shifted, scaled

    by_recipes(compute, torch.randn(200_003), torch.randn(200_003), rtol=0, atol=0)


@in_first_tier
def test_a_write_that_reads_its_own_storage_elsewhere_is_right():
    def compute(x):
        x = x.clone()
        return x[0].add_(x[1]), x.mul_(x), x.copy_(x.flip(0)), x.T.sub_(1)

    same_results(compute, torch.randn(4, 3000), rtol=1e-4, atol=1e-2)


@in_first_tier
@pytest.mark.parametrize("rows", [1, 12, 13, 33, 70, 200])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_linear_layers_at_any_length(rows, dtype):
    x, weight, bias = (
        torch.randint(-2, 3, shape).to(dtype) for shape in [(rows, 67), (203, 67), (203,)]
    )
    check = by_recipes if dtype == torch.float32 else same_results
    check(lambda *given: (F.linear(*given), F.linear(*given[:2])), x, weight, bias, rtol=0, atol=0)


@in_first_tier
@pytest.mark.parametrize("columns", [5, 203])
def test_one_row_times_a_16_bit_weight(columns):
    x, weight = (torch.randint(-2, 3, (rows, 96)).bfloat16() for rows in (1, columns))
    by_recipes(F.linear, x, weight, rtol=0, atol=0)


@in_first_tier
def test_layers_and_their_gradients():
    def compute(x, filters, scale):
        leaves = [each.detach().requires_grad_() for each in (x, filters, scale)]
        y = F.layer_norm(F.conv2d(leaves[0], leaves[1]).flatten(2), (36,), leaves[2])[:, None]
        y = F.scaled_dot_product_attention(y, y, y).softmax(-1)
        return y, torch.autograd.grad((y * y).sum(), leaves)

    inputs = torch.randn(2, 3, 8, 8), torch.randn(5, 3, 3, 3), torch.randn(36)
    by_recipes(compute, *inputs, rtol=1e-3, atol=1e-4)


@in_first_tier
def test_rows_by_index():
    def compute(table, index):
        rows = table.index_select(0, index)
        spread = index[:, None].expand_as(rows)
        sums = torch.zeros_like(table).scatter_add_(0, spread, rows)
        return rows, sums, table.index_add(0, index, rows), table.gather(0, spread)

    by_recipes(compute, torch.randn(300, 65), torch.randint(300, (4000,)))


@in_first_tier
def test_an_index_in_doubt_is_still_checked():
    with pytest.raises(IndexError):
        F.embedding(late([1, 7]), torch.ones(5, 3).to("xla")).cpu()


@in_first_tier
@pytest.mark.parametrize("shape", [(3, 5), (7, 40, 9), (90, 100, 8)])
def test_sums(shape):
    by_recipes(lambda x: (x.sum(), x.sum(0), x.mean(1)), torch.randn(shape), rtol=1e-4, atol=1e-3)


@in_first_tier
@pytest.mark.parametrize("options", [{"fused": True}, {"fused": True, "amsgrad": True}, {}])
def test_optimizers(options):
    def compute(*tensors):
        weights = [each.clone().requires_grad_() for each in tensors]
        optimizer = torch.optim.AdamW(weights, 0.1, **options)
        for _ in range(3):
            for weight in weights:
                weight.grad = weight.detach() * 2 - 1
            optimizer.step()
        return weights

    by_recipes(compute, torch.randn(300, 301), torch.randn(5), torch.randn(()), rtol=0, atol=1e-3)


@in_first_tier
def test_threads_share_pending_values_and_keep_their_errors():
    weight = torch.eye(256).roll(1, 0).to("xla")
    latest = [torch.ones(64, 256).to("xla")]

    def work(number):
        for turn in range(60):
            x = latest[0]
            for _ in range(4):
                x = x @ weight
            latest[0] = x.clone()  # which another thread may take up while this one computes it
            if turn % 10 == number:
                with pytest.raises(IndexError):
                    F.embedding(late([999]), x).cpu()
            assert (x * number).sum().item() == 64 * 256 * number
        torch_xla.sync()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


@pytest.mark.skipif(is_that_run, reason="this is that run")
@pytest.mark.parametrize("kernels", ["auto", "avx2"])
def test_in_the_first_tier(kernels, tmp_path):
    arguments = ["-q", "-p", "no:cacheprovider", f"--rootdir={ROOT}", __file__]
    arguments.append(str(ROOT / "tests/cpu/test_bytes.py"))
    source = f"import pytest, sys; sys.exit(pytest.main({arguments}))"
    output = run_script(source, tmp_path, XLA_TIER="direct", XLA_CPU_KERNELS=kernels).stdout
    assert " 2 skipped" in output, output
