"""XLA_VERIFY."""

import math
import re

import pytest

from tests.support import run_script, script_result

PROGRAM = """
    import json
    import torch, torch_xla
    import torch_xla.debug.metrics as met
    from torch import nn

    def finding(program):
        try:
            kept = program()
            torch_xla.sync()
        except Exception as error:
            return f"{type(error).__name__}: {error}"

    def train():
        layers = [nn.Embedding(9, 8), nn.TransformerEncoderLayer(8, 2, 16), nn.Linear(8, 9)]
        model = nn.Sequential(*layers).to("xla")
        ids = torch.randint(9, (4, 3)).to("xla")
        nn.functional.cross_entropy(model(ids).flatten(0, 1), ids.flatten()).backward()
        torch.optim.Adam(model.parameters()).step()
        return model

    def cancel():
        x = torch.randn(4096).to("xla")
        return (x - x.mean()).sum()

    def lose(count):
        global product
        nan = torch.full((count,), torch.nan).to("xla")
        large = torch.ones(count).to("xla").exp()
        product = torch.maximum(large, nan).sin()  # the line
        return product

    def bad_index():
        return torch.ones(2).to("xla")[torch.tensor([5]).to("xla")].cpu()

    torch.manual_seed(0)
    found = {"train": finding(train), "cancel": finding(cancel), "bad": finding(bad_index)}
    found["verified"] = met.counter_value("VerifiedOp")
    torch_xla.set_custom_compile_options({"xla_cpu_enable_fast_min_max": True})
    found["small"], found["large"] = finding(lambda: lose(2)), finding(lambda: lose(100))
    found["afterwards"] = product[0].item()

    # To the comparison, another CPU kernel is the same as a wrong lowering.
    library = torch.library.Library("aten", "IMPL")
    library.impl("expm1", lambda x: (x.exp() - 1) * 1.001, "CPU")
    found["planted"] = finding(lambda: torch.rand(3, device="xla").cos().expm1().sum())
    print(json.dumps(found))
"""


@pytest.mark.cpu_plugin
def test_only_a_real_difference_is_named_with_its_line_and_a_program(tmp_path):
    """With a flag of XLA's, a maximum loses a NaN."""
    found = script_result(PROGRAM, tmp_path, XLA_VERIFY="1", TMPDIR=str(tmp_path))
    assert found["train"] is None and found["cancel"] is None and found["verified"] > 100
    assert found["bad"].startswith("IndexError: index 5")
    line = next(i for i, text in enumerate(PROGRAM.splitlines(), 1) if "# the line" in text)
    assert "the compiled aten::maximum(f32[2], f32[2])" in found["small"]
    assert f"lose@{tmp_path / 'program.py'}:{line}." in found["small"]
    assert "aten::expm1(f32[3])" in found["planted"] and "3 of 3 elements" in found["planted"]
    assert math.isnan(found["afterwards"])

    programs = [found[size].partition("shows it:")[2] for size in ("small", "large")]
    flag = next(text for text in PROGRAM.splitlines() if "fast_min_max" in text)
    printed = run_script("\n".join(["import torch_xla", flag.strip(), *programs]), tmp_path).stdout
    assert re.findall(r"tensor\(\[([^,]+),", printed) == ["nan", "2.71828175"] * 2


@pytest.mark.cpu_plugin
def test_a_graph_with_manual_sharding_is_left_out_with_a_warning(tmp_path):
    source = """
        import torch, torch_xla
        import torch_xla.distributed.spmd as xs
        xs.set_global_mesh(xs.Mesh([0, 1], (2,), ("x",)))
        own = xs.enable_manual_sharding(torch.ones(4).to("xla"), ("x",)).cumsum(0)
        torch_xla.sync()
        print(xs.disable_manual_sharding(own + 1, ("x",), (4,)).tolist())
    """
    done = run_script(source, tmp_path, XLA_VERIFY="1", XLA_USE_SPMD="1", CPU_NUM_DEVICES="2")
    assert done.stdout == "[2.0, 3.0, 2.0, 3.0]\n"
    assert "leaves out the graphs that use manual sharding" in done.stderr
