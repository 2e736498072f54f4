"""What only an accelerator's own libraries, memory and links can get wrong.

`make gpu-check` runs these on GPUs. Elsewhere they keep themselves in order on the CPU plugin.
"""

import pytest
import torch
import torch.nn.functional as F

import torch_xla
import torch_xla.core.xla_model as xm
from tests.support import on_host, run_script

IS_REAL = torch_xla.runtime.device_type() != "CPU"


def near_f32_on_cpu(compute, *inputs):
    """The result and the gradients in bf16, each within a few roundings of its largest element."""

    def results(device, dtype):
        leaves = [x.bfloat16().to(device, dtype).requires_grad_() for x in inputs]
        y = compute(*leaves)
        grad = torch.randn(y.shape, generator=torch.Generator().manual_seed(0)).bfloat16()
        return [y, *torch.autograd.grad(y, leaves, grad.to(y))]

    got, want = on_host(results("xla", torch.bfloat16)), on_host(results("cpu", torch.float32))
    for ours, right in zip(got, want, strict=True):
        torch.testing.assert_close(ours.float(), right, rtol=0, atol=0.03 * right.abs().max())


@pytest.mark.parametrize("length_first", [False, True])
@pytest.mark.parametrize("kind", ["plain", "causal", "masked"])
def test_attention_in_16_bits(kind, length_first):
    mask = torch.rand(64, 64) > 0.5
    mask[3] = False  # a query that sees no key

    def attend(*heads):
        heads = [x.transpose(1, 2) for x in heads] if length_first else heads
        options = {"attn_mask": mask.to(heads[0].device)} if kind == "masked" else {}
        return F.scaled_dot_product_attention(*heads, is_causal=kind == "causal", **options)

    shape = (2, 64, 4, 32) if length_first else (2, 4, 64, 32)
    near_f32_on_cpu(attend, *(torch.randn(shape) for _ in "qkv"))


@pytest.mark.parametrize(("groups", "stride"), [(1, 1), (1, 2), (4, 1), (16, 2)])
def test_convolutions_in_16_bits(groups, stride):
    x, weight = torch.randn(4, 16, 12, 12), torch.randn(16, 16 // groups, 3, 3)
    near_f32_on_cpu(lambda *given: F.conv2d(*given, None, stride, 1, 1, groups), x, weight)


@pytest.mark.cpu_plugin
def test_the_portable_form_of_attention_runs_on_the_cpu_plugin(tmp_path):
    source = """
        from tests.run.test_real_devices import test_attention_in_16_bits
        test_attention_in_16_bits("masked", length_first=True)
    """
    run_script(source, tmp_path, XLA_CPU_AS_ACCELERATOR="1")


@pytest.mark.skipif(not IS_REAL, reason="test_device_faults.py pretends this on the CPU plugin")
def test_a_step_that_needs_more_than_the_device_has_spares_the_weights():
    side = int((xm.get_memory_info()["bytes_limit"] / 2) ** 0.5)
    weight = torch.ones(side, 8).to("xla")
    with pytest.raises(torch.OutOfMemoryError):
        square = weight @ weight.T
        weight.add_(square[:, :8])
        torch_xla.sync(wait=True)
    assert weight.cpu().eq(1).all()


SEVERAL = """
import torch, torch.distributed as dist, torch_xla, torch_xla.runtime as xr
import torch_xla.distributed.spmd as xs, torch_xla.distributed.xla_backend
from tests.distributed.support import network, same_weights, share_of_batches, train

def replica(rank):
    dist.init_process_group("xla", init_method="xla://")
    model = torch.nn.parallel.DistributedDataParallel(network().to("xla"))
    same_weights(train(model, share_of_batches(rank, 2)), train(network()))

if __name__ == "__main__" and not xr.is_spmd():
    torch_xla.launch(replica)
elif __name__ == "__main__":
    count, model = xr.global_runtime_device_count(), network().to("xla")
    xs.mark_sharding(model[0].weight, xs.Mesh(range(count), (count,), ("x",)), ("x", None))
    same_weights(train(model, share_of_batches(0, 1)), train(network()))
"""


@pytest.mark.parametrize("spmd", ["0", "1"])
def test_training_on_several_devices(spmd, tmp_path):
    if IS_REAL and torch_xla._XLAC._real_device_count() < 2:
        pytest.skip("needs two devices")
    run_script(SEVERAL, tmp_path, CPU_NUM_DEVICES="2", GPU_NUM_DEVICES="2", XLA_USE_SPMD=spmd)
