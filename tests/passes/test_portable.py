"""What other plugins and exports get has nothing in it that was done for the CPU's sake."""

import re

import pytest
import torch
import torch.nn.functional as F

import torch_xla
from benchmarks import models
from tests.passes.stages import instructions, stages


def step_of(model, x, labels, dtype):
    model.to("xla", dtype)
    x, labels = x.to("xla", dtype if x.is_floating_point() else None), labels.to("xla")
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    torch_xla.sync()
    F.cross_entropy(model(x).flatten(0, -2), labels.flatten()).backward()
    optimizer.step()
    return list(model.parameters())


def portable_program(results):
    by_pass = stages(results, "portable")
    text = list(by_pass.values())[-1]
    found = instructions(text)
    assert text == torch_xla._XLAC._get_xla_tensors_hlo(results)
    assert not {"custom_call", "optimization_barrier", "while"} & set(found)
    assert not [name for name in found if name.startswith("lazuli")]
    assert found["exponential"] and "reach_subnormals" not in by_pass
    return text, found


def operand_types(text, name):
    return set(re.findall(rf'"stablehlo\.{name}".* : \(tensor<[\dx]*(\w+)>', text))


@pytest.mark.parametrize("dtype, name", [(torch.float32, "f32"), (torch.bfloat16, "bf16")])
def test_a_gpt(dtype, name):
    ids = torch.randint(64, (2, 2048))  # the CPU would take so many queries in blocks
    text, found = portable_program(step_of(models.Gpt(64, 2048, 16, 4, 1), ids, ids, dtype))
    assert found["dot_general"] == 5 * 3 + 2 + 5  # linear layers, attention and its gradients
    assert operand_types(text, "dot_general") == {name}


@pytest.mark.parametrize("dtype, name", [(torch.float32, "f32"), (torch.bfloat16, "bf16")])
@pytest.mark.parametrize(
    "network, convolutions, windows", [(models.resnet18, 20, 2), (models.mobilenet, 11, 0)]
)
def test_a_convolutional_network(network, convolutions, windows, dtype, name):
    results = step_of(network(10), torch.rand(2, 3, 32, 32), torch.randint(10, (2,)), dtype)
    text, found = portable_program(results)
    assert found["convolution"] == 3 * convolutions - 1  # the images need no gradient
    assert found["reduce_window"] == windows
    assert operand_types(text, "convolution") == {name}
