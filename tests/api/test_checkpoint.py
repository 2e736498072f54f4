import pytest
import torch
from torch import nn

from tests.support import same_as_cpu, script_result
from torch_xla.distributed.fsdp import checkpoint_module
from torch_xla.utils.checkpoint import checkpoint


def test_checkpointing_saves_memory_under_the_compiler(tmp_path):
    source = """
        import json, torch, torch_xla, torch_xla.core.xla_model as xm
        from torch import nn
        from torch_xla.utils.checkpoint import checkpoint

        block = nn.Sequential(nn.Linear(16, 256), nn.Tanh(), nn.Linear(256, 16)).to('xla')
        peaks = []
        for reentrant in (True, False, None):  # the peak never falls, so the plain run is last
            x = torch.randn(1024, 16).to('xla').requires_grad_()
            for _ in range(12):
                x = block(x) if reentrant is None else checkpoint(block, x, use_reentrant=reentrant)
            x.sum().backward()
            torch_xla.sync()
            peaks.append(xm.get_memory_info()['peak_bytes_used'])
        print(json.dumps(peaks))
    """
    *_, with_checkpoints, plain = script_result(source, tmp_path, XLA_TIER="compiled")
    assert with_checkpoints < plain / 2


def test_a_checkpointed_module_runs_to_its_end_again():
    outputs, layer = [], nn.Linear(2, 2)
    layer.register_forward_hook(lambda *_: outputs.append(None))
    checkpoint_module(nn.Sequential(layer).to("xla"))(torch.ones(2).to("xla")).sum().backward()
    assert len(outputs) == 2


@pytest.mark.parametrize("reentrant", [True, False])
def test_nested_checkpoints_of_views_give_the_cpus_gradients(reentrant):
    def program(device):
        layer, leaf = nn.Linear(3, 3).to(device), torch.randn(4, 6).to(device).requires_grad_()

        def inner(x, scale):
            return layer(x).tanh() * scale

        def outer(x, same, scale):
            return checkpoint(inner, x * same, scale, use_reentrant=reentrant).sin()

        base = leaf.exp()
        view = base[1:, ::2]
        out = checkpoint(outer, view, view, base[0, :3].expand(3, 3), use_reentrant=reentrant)
        (out.sum() + base.square().sum()).backward()
        return [out, leaf.grad, layer.weight.grad]

    same_as_cpu(program)
