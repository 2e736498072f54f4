"""What goes into a graph, and what is refused at the line."""

import pytest
import torch
from torch import nn

import torch_xla
import torch_xla.debug.metrics as met
from tests.support import compilations, executions, same_as_cpu
from torch_xla import _XLAC

DTYPES = [
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.complex64, torch.complex128),
]


def test_every_type_promotes_as_on_the_cpu():
    def program(device):
        tensors = [torch.tensor([0, 1, 3]).to(dtype).to(device) for dtype in DTYPES]
        others = [*tensors, *(x[1] for x in tensors[:-2]), True, 3, 0.5, torch.tensor(2.0)]
        return [x * y for x in tensors for y in others]

    same_as_cpu(program)


def test_types_that_xla_lacks_are_carried_and_converted_on_the_host():
    def program(device):
        x = (torch.randn(2, 3).to(device) * 2).to(torch.float8_e4m3fn)
        return x.t().float() + 1

    same_as_cpu(program, host_ops=["aten::copy_"])


def test_python_numbers_bring_no_f64():
    x = torch.ones(3).to("xla").requires_grad_()
    ((x / 3.0 + 0.1) * torch.tensor(2.0, dtype=torch.float64)).mean().backward()
    assert "f64" not in _XLAC._get_xla_tensors_hlo([x.grad])


def test_real_doubles_stay_doubles():
    x = torch.ones(3).to("xla").double() * (1 + 1e-12)
    assert (x > 1).all().item()


def test_numbers_are_inputs_whatever_their_values():
    x = torch.ones(2).to("xla")
    for a, b in [(0.5, 0.5), (0.0, 1.0), (1.0, 2.5), (-1.0, 0.0)]:
        assert (x * a).add(x, alpha=b).tolist() == [a + b] * 2
    assert compilations() == 1


def test_a_training_step_is_one_program_with_donated_parameters():
    model = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Dropout(0.1), nn.Linear(16, 4)).to("xla")
    optimizer = torch.optim.AdamW(model.parameters())
    for step in range(5):
        optimizer.param_groups[0]["lr"] = 0.1 / (step + 1)
        optimizer.zero_grad()
        x, y = torch.randn(5, 8).to("xla"), torch.randint(4, (5,)).to("xla")
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
        torch_xla.sync(wait=True)
    assert (compilations(), executions(), met.executed_fallback_ops()) == (2, 5, [])
    assert met.metric_data("InputOutputAliasCount")[2][-1][1] == 3 * 4


@pytest.mark.cpu_plugin
def test_an_op_without_a_lowering_runs_inside_the_program():
    x = torch.rand(5, 5)
    got = torch.linalg.eigvals(x.to("xla").tanh()).abs().max() * 2
    torch.testing.assert_close(got.cpu(), torch.linalg.eigvals(x.tanh()).abs().max() * 2)
    assert executions() == 1
    assert met.executed_fallback_ops()


def test_an_op_whose_size_depends_on_values_cuts_the_graph():
    same_as_cpu(lambda d: (torch.randn(9).to(d) > 0).nonzero() + 1, host_ops=["aten::nonzero"])


def test_out_is_resized():
    def program(device):
        out = torch.empty(0, device=device)
        torch.add(torch.randn(3, 2).to(device).t(), 1, out=out)
        return [out, torch.tensor(out.stride())]

    same_as_cpu(program)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + x[:2],
        lambda x: x @ x,
        lambda x: x @ x.t().double(),
        lambda x: x.sum(5),
        lambda x: x.long().add_(0.5),
        lambda x: x.byte().fill_(300),
        lambda x: torch.cat([x, x[0]]),
        lambda x: x.long().softmax(0),
    ],
)
def test_mistakes_raise_the_cpus_error_at_their_line(mistake):
    with pytest.raises(Exception) as on_cpu:
        mistake(torch.ones(3, 4))
    x = torch.ones(3, 4).to("xla") + 1
    with pytest.raises(on_cpu.type) as on_xla:
        mistake(x)
    assert str(on_xla.value) == str(on_cpu.value)
    assert x.sum().item() == 24


def test_mixing_devices_names_both():
    host, there = torch.ones(3), torch.ones(3).to("xla")
    for mix in (torch.add, torch.dot, lambda a, b: torch.neg(a, out=b), lambda a, b: a.mul_(b)):
        for pair in ((host, there), (there, host)):
            with pytest.raises(RuntimeError, match=r"xla:0 and cpu"):
                mix(*pair)


def test_a_device_that_is_not_there_is_refused():
    with pytest.raises(RuntimeError, match="no device xla:5"):
        torch.ones(1, device="xla:5")


def test_graph_text_shows_ops_views_and_roots():
    x = torch.ones(2, 3).to("xla")
    text = _XLAC._get_xla_tensors_text([x.t().tanh()])
    assert text.splitlines()[1:4] == [
        "  %0 = f32[2,3]{1,0} xla::device_data()",
        "  %1 = f32[3,2]{0,1} xla::view(%0), strides=[1, 3], offset=0",
        "  %2 = f32[3,2]{0,1} aten::tanh(%1), ROOT=0",
    ]
    assert executions() == 0


def test_transposes_between_convolutions_cancel():
    layers = [nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4), nn.ReLU(True), nn.MaxPool2d(2)]
    x = torch.ones(2, 4, 30, 30).to("xla")
    counts = []
    for depth in (1, 3):
        text = _XLAC._get_xla_tensors_hlo([nn.Sequential(*layers * depth).to("xla").eval()(x)])
        counts.append(
            sum("transpose" in line and "tensor<2x" in line for line in text.splitlines())
        )
    assert counts[0] == counts[1]
