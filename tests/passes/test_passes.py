"""Each pass, on a small program. The tests of the ops show that the results stay right."""

import re

import pytest
import torch
import torch.nn.functional as F

import torch_xla
from tests.passes.stages import around, final, instructions, rand, stages
from tests.support import late, run_script


def test_later_passes_see_through_open_sizes():
    x = torch_xla.bounded(torch.rand(3, 5), 0, 8).T.exp().T.sum(1)
    assert [count["transpose"] for count in around("sink_transposes", x.sum())] == [2, 0]


def test_transposes_between_convolutions_cancel():
    x, weight = rand(2, 4, 8, 8), rand(4, 4, 3, 3)
    y = F.conv2d(F.max_pool2d(F.conv2d(x, weight).relu()[..., 1:], 2, 1), weight).sum((2, 3))
    before, after = around("sink_transposes", y)
    assert before["transpose"] == 6
    assert after["transpose"] == 3  # the input, and the weight for each use


def test_layers_are_expanded_and_their_products_kept():
    q = rand(1, 2, 8, 4)
    before, after = around("expand_layers", F.scaled_dot_product_attention(q, q, q), "portable")
    assert (before["lazuli.attention"], before["lazuli.product"]) == (1, 0)
    assert (after["lazuli.attention"], after["lazuli.product"]) == (0, 2)


def test_no_composite_is_left():
    x = rand(8, 8)
    y = (x @ x).cumsum(0).amax(0).sum()
    before, after = around("expand_composites", y, "portable")
    assert len([name for name in before if name.startswith("lazuli.")]) == 4
    assert [name for name in after if name.startswith("lazuli.")] == []


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_gradient_of_a_cross_entropy_is_not_summed(dtype):
    scores = rand(6, 50, dtype=dtype).requires_grad_()
    F.cross_entropy(scores, torch.arange(6).to("xla")).backward()
    before, after = around("sum_one_hots", scores.grad)
    assert after["lazuli.sum"] == before["lazuli.sum"] - 1


def test_a_long_product_is_made_in_parts():
    a = rand(3, 300_000)
    before, after = around("split_long_products", a @ a.T)
    assert (before["lazuli.product"], before["lazuli.sum"]) == (1, 0)
    assert (after["lazuli.product"], after["lazuli.sum"]) == (2, 1)  # whole parts, and the rest


def test_only_an_update_that_reads_elsewhere_gets_a_barrier():
    x, y = rand(4, 6), rand(4, 6)
    torch_xla.sync()
    x[1:] = x.flip(0)[1:]
    y[1:] = y[1:] * 2
    assert [
        [count["optimization_barrier"] for count in around("protect_overwrites", each)]
        for each in (x, y)
    ] == [[0, 1], [0, 0]]


def test_only_pairs_that_xla_would_merge_are_kept_apart():
    x = rand(5)
    assert [
        [count["select"] for count in around("keep_arithmetic_as_written", each, "portable")]
        for each in (x.exp().log(), x.exp().sin())
    ] == [[0, 1], [0, 0]]


def test_products_get_their_precision():
    *_, before, after = stages(rand(4, 4) @ rand(4, 4), "portable").values()
    assert "HIGHEST" not in before and "HIGHEST" in after


def test_the_cpu_reaches_subnormals():
    before, after = around("reach_subnormals", rand(5).exp())
    assert (before["select"], after["select"]) == (0, 2)


def test_windows_become_slices_without_kernels():
    x = rand(1, 4, 8, 8)
    y = F.avg_pool2d(F.conv2d(x, rand(4, 1, 3, 3), groups=4), 2)
    before, after = around("unroll_layers", y, "cpu without kernels")
    assert (before["lazuli.convolve"], before["lazuli.fold_windows"], before["slice"]) == (1, 2, 0)
    assert after["slice"] == 9 + 9 + 4  # shifted images, the kernel's rows, and two windows of two
    assert not {"convolution", "reduce_window"} & set(instructions(final(y, "cpu without kernels")))


def test_long_attention_is_taken_in_blocks_without_kernels():
    q = rand(1, 1, 4096, 2)
    y = F.scaled_dot_product_attention(q, q, q)
    assert [count["while"] for count in around("unroll_layers", y, "cpu without kernels")] == [0, 1]


def test_many_small_products_are_spelt_out():
    a = rand(100, 3, 3)
    before, after = around("spell_out_small_products", a @ a)
    assert (before["lazuli.product"], after["lazuli.product"], after["lazuli.sum"]) == (1, 0, 1)


def test_a_large_reduction_has_two_stages():
    before, after = around("reduce_in_stages", rand(1 << 16, dtype=torch.float64).sum())
    assert (before["reduce"], after["reduce"], after["optimization_barrier"]) == (1, 2, 1)


def test_a_setting_writes_every_stage(tmp_path):
    source = "import torch, torch_xla; print(torch.ones(9, 9).to('xla').sum().item())"
    run_script(source, tmp_path, XLA_TIER="compiled", XLA_DUMP_PASSES=str(tmp_path / "new/é"))
    [folder] = (tmp_path / "new/é").iterdir()
    first, *_, last = sorted(folder.iterdir())
    assert first.name == "00-lowered.mlir" and "lazuli.sum" in first.read_text()
    assert last.name.endswith("-set_precision.mlir") and "lazuli.sum" not in last.read_text()


def test_each_round_of_a_stencil_is_stored():
    x = rand(8, 8)
    for _ in range(3):
        x = x.roll(1, 0) + x.roll(-1, 0)
    before, after = around("store_what_stencils_read", [x, *x.exp().chunk(2)[:1]])
    assert (before["optimization_barrier"], after["optimization_barrier"]) == (0, 2)


def test_a_write_that_may_be_held_back_chooses_its_indices():
    table, rows = rand(1024, 128), late([1, 2])
    torch_xla.sync()
    table.index_copy_(0, rows, rand(2, 128))
    texts = stages(table)
    whole = r'select".*-> \(tensor<1024x128xf32>\)'
    assert re.search(whole, texts["sum_one_hots"])
    assert not re.search(whole, texts["keep_writes_small"])
