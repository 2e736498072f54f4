"""The programs for NVIDIA's GPUs: what they call, and that the plugin compiles them for an H100."""

import importlib.metadata
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F

import torch_xla
from tests.passes.stages import around, final, rand
from tests.support import ROOT, run_script

needs_compiler = pytest.mark.skipif(
    not all(
        any(importlib.metadata.distributions(name=name)) for name in ("jax", "jax-cuda13-pjrt")
    ),
    reason="needs JAX and its CUDA plugin",
)


def attention_calls(queries=16, keys=16, features=16, dtype=torch.bfloat16, trains=True, **options):
    heads = [rand(2, 4, n, features, dtype=dtype).requires_grad_() for n in (queries, keys, keys)]
    if options.pop("masked", False):
        options["attn_mask"] = (torch.rand(queries, keys) > 0.5).to("xla")
    y = F.scaled_dot_product_attention(*heads, **options)
    results = [y, *torch.autograd.grad(y, heads, rand(*y.shape, dtype=dtype))] if trains else [y]
    return final(results, "cuda").count("__cudnn$fmha")


@pytest.mark.parametrize(
    ("case", "calls"),
    [
        ({}, 2),
        ({"is_causal": True, "scale": 0.3, "dtype": torch.float16}, 2),
        ({"masked": True}, 2),
        ({"masked": True, "queries": 1, "keys": 15, "trains": False}, 1),
        ({"masked": True, "keys": 15}, 0),
        ({"is_causal": True, "keys": 32}, 0),
        ({"features": 12}, 0),
        ({"features": 136}, 0),
        ({"dtype": torch.float32}, 0),
    ],
    ids=str,
)
def test_attention_goes_to_cudnn_only_within_its_limits(case, calls):
    assert attention_calls(**case) == calls


def test_bytes_are_multiplied_as_bytes(tmp_path):
    source = """
        import torch, torch_xla
        x = torch.full((32, 32), 100, dtype=torch.int8).to("xla")
        y = torch._int_mm(x, x)
        assert "xi8>) -> (tensor<32x32xi32>" in torch_xla._XLAC._program_for([y], "cuda")[0]
        assert y.unique().tolist() == [320000]
    """
    run_script(source, tmp_path, XLA_CPU_AS_ACCELERATOR="1", XLA_TIER="compiled")


def run_for_cuda(result, *inputs):
    """Its program for a GPU, on the CPU plugin."""
    text = torch_xla._XLAC._program_for([result], "cuda")[0]
    program = torch_xla._XLAC._StandaloneProgram(text)
    return text, program.run(0, list(inputs), [(result.dtype, result.shape)])[0].cpu()


@pytest.mark.parametrize("convolve", [F.conv2d, F.conv_transpose2d])
def test_a_convolution_of_integers_does_without_cudnn(convolve):
    x = torch.randint(1 << 40, (2, 4, 6, 5))
    weight = torch.randint(-9, 9, (6, 2, 3, 2) if convolve is F.conv2d else (4, 3, 3, 2))
    given = x.to("xla"), weight.to("xla")
    text, got = run_for_cuda(convolve(*given, stride=2, padding=1, groups=2), *given)
    assert "convolution" not in text
    assert torch.equal(got, convolve(x, weight, stride=2, padding=1, groups=2))


@pytest.mark.parametrize("largest", [False, True])
def test_a_large_top_k_is_a_sort(largest):
    x = torch.randn(3, 50).index_fill(1, torch.tensor([7]), torch.nan)
    given = x.to("xla")
    text, got = run_for_cuda(given.topk(20, largest=largest).indices, given)
    assert "top_k" not in text and torch.equal(got, x.topk(20, largest=largest).indices)


def test_a_sort_compares_plain_integers():
    before, after = around("sort_by_integer_keys", rand(100).sort(), "cuda")
    assert (before["lazuli.sort"], after["lazuli.sort"], after["sort"]) == (1, 0, 1)


def test_integer_keys_keep_the_order_of_every_type(tmp_path):
    source = """
        import torch
        from tests.support import same_results
        specials = torch.tensor([0.0, -0.0, torch.nan, -torch.nan, torch.inf, -torch.inf, -1, 1])
        for name in "bool uint8 int8 int32 int64 bfloat16 float16 float32 float64".split():
            dtype = getattr(torch, name)
            x = (torch.randn(3, 40) * 50).long().to(dtype)
            if dtype.is_floating_point:
                x[:, ::5] = specials
            sorts = lambda x: [x.sort(stable=True, descending=way) for way in (False, True)]
            same_results(lambda x: [[*each, each[0].signbit()] for each in sorts(x)], x)
    """
    run_script(source, tmp_path, XLA_CPU_AS_ACCELERATOR="1", XLA_TIER="compiled")


def test_pytorchs_precision_reaches_an_accelerator(tmp_path):
    source = """
        import torch, torch_xla
        x = torch.ones(8, 8).to("xla")
        for ours, theirs in [("highest", "HIGHEST"), ("high", "HIGH"), ("medium", "DEFAULT")]:
            torch.set_float32_matmul_precision(ours)
            assert f"precision {theirs}>" in torch_xla._XLAC._program_for([x @ x], "cuda")[0]
    """
    run_script(source, tmp_path, XLA_CPU_AS_ACCELERATOR="1")


@needs_compiler
@pytest.mark.parametrize("work", ["attention", "Depthwise", "int8"])
def test_an_h100_gets_the_libraries_that_jax_reaches(work):
    command = [sys.executable, "-m", "tools.cuda", "--only", "jax", "-k", work]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and "| Lazuli |" in done.stdout, done.stdout + done.stderr
