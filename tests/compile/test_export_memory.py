"""Exported models whose tensors share memory, and saving over an earlier folder."""

import os
from pathlib import Path

import pytest
import torch
from torch import nn

from tests.support import on_host
from torch_xla import stablehlo
from torch_xla.stablehlo import StableHLOGraphModule


class Model(nn.Module):
    def __init__(self, compute, buffers=()):
        super().__init__()
        self.compute = compute
        for name, buffer in zip("abc", buffers, strict=False):
            self.register_buffer(name, buffer)

    def forward(self, *args):
        return self.compute(self, *args)


def converted(model, *args):
    return stablehlo.exported_program_to_stablehlo(torch.export.export(model, args))


def reloaded(program, folder):
    program.save(folder)
    return StableHLOGraphModule.load(folder)


def add_to_b(self, x):
    self.b.add_(x)
    return self.a * 1


@pytest.mark.parametrize(
    ("buffers", "compute"),
    [
        (lambda z: (z.real, z.real[1, :2]), add_to_b),
        (lambda z: (z.real[:, 1:], z.real.t()[2]), add_to_b),
        (lambda z: (z.real[0, 1:].expand(3, 2), z.real[0, 1:]), add_to_b),
        (lambda z: (z.conj(), z[:, 0]), add_to_b),
        (lambda z: (z.conj().imag, z.imag[:, 0]), add_to_b),
        (lambda z: (z, z.imag[:, 0]), add_to_b),
        (lambda z: (z.view(torch.int16), z.real[:, 0]), add_to_b),
        (lambda z: (z, z.conj(), z.conj().imag), lambda s, x: (s.a * s.b + s.c, s.b, s.c)),
        (lambda z: (z[0, :2].expand(3, 2),), lambda s, x: s.a[0].add_(x).sum() + s.a),
        (lambda z: (z.t(),), lambda s, x: s.a.t().view(-1).add_(x[0]) * 1),
        (lambda z: (z,), lambda s, x: s.a.add_(x[0])[1]),
    ],
)
def test_buffers_that_are_views(buffers, compute, tmp_path):
    def model():
        z = torch.complex(torch.arange(6.0), torch.arange(6.0) + 7).view(2, 3)
        return Model(compute, buffers(z))

    x, eager = torch.tensor([1.0, 2.0]), model()
    program = reloaded(converted(model(), x), tmp_path)
    torch.testing.assert_close(on_host([program(x), program(x)]), [eager(x), eager(x)])


def add_to_first(self, a, b):
    a.add_(1)
    return b * 2


@pytest.mark.parametrize("device", ["cpu", "xla"])
def test_arguments_that_share_memory(device, tmp_path):
    model = Model(add_to_first)
    program = converted(model, torch.ones(2), torch.ones(2))
    for pair in (lambda x: (x[:2],) * 2, lambda x: (x[1:3], x[::2]), lambda x: (x[:2], x[2:])):
        ours, theirs = torch.arange(4.0).to(device), torch.arange(4.0)
        got, want = program(*pair(ours)), model(*pair(theirs))
        torch.testing.assert_close(on_host((got, ours)), (want, theirs))

    loaded, x = reloaded(program, tmp_path), torch.zeros(4).to(device)
    with pytest.raises(ValueError, match="Pass a clone"):
        loaded(x[:2], x[1:3])
    loaded(x[::2], x[1::2])
    assert x.tolist() == [1, 0, 1, 0]


def test_outputs_share_memory_as_the_models_do(tmp_path):
    def views(self, x):
        y = x * 2
        return y[:2], y[1:], y[1].expand(2), x[1:]

    def use(model, x):
        outputs = model(x)
        outputs[0].add_(10)
        outputs[3].neg_()
        return on_host((outputs, x))

    program = reloaded(converted(Model(views), torch.ones(3)), tmp_path)
    got = use(program, torch.arange(4.0).to("xla")[1:])
    torch.testing.assert_close(got, use(Model(views), torch.arange(4.0)[1:]))


def test_a_returned_buffer_can_be_passed_back():
    def model():
        return Model(lambda self, x: self.a.add_(1).add_(x), [torch.ones(2)])

    program, eager, x = converted(model(), torch.ones(2)), model(), torch.ones(2)
    torch.testing.assert_close(program(program(x)).cpu(), eager(eager(x)))


def test_as_strided_of_a_sliced_buffer_is_refused():
    model = Model(lambda self, x: self.a.as_strided((2,), (1,)) + x, [torch.arange(4.0)[::2]])
    with pytest.raises(NotImplementedError, match="as_strided on `a`"):
        converted(model, torch.ones(2))


def test_arguments_to_trace_with_have_to_suit_the_graph():
    exported = torch.export.export(Model(lambda _, x, n: x * n / len(x)), (torch.ones(2), 3))
    for arguments in [(torch.ones(4), 3), (torch.ones(2), 5)]:
        options = stablehlo.StableHLOExportOptions(override_tracing_arguments=arguments)
        with pytest.raises(RuntimeError, match="Expected input"):
            stablehlo.exported_program_to_stablehlo(exported, options)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
def test_a_program_cannot_be_traced():
    program = converted(nn.ReLU(), torch.ones(2))
    with pytest.raises(NotImplementedError, match="cannot be traced"):
        torch.jit.trace(lambda x: program(x), torch.ones(2))


def test_saving_that_stops_anywhere_leaves_one_whole_model(tmp_path, monkeypatch):
    x = torch.ones(1)
    old, new = (converted(Model(lambda s, x: x * s.a, [x * n]), x) for n in (1, 2))
    (tmp_path / "notes.txt").write_text("mine")
    found, steps_left = [], 0

    def stopping(function):
        def step(*args, **kwargs):
            nonlocal steps_left
            steps_left -= 1
            if steps_left < 0:  # from now on nothing works, as after a kill
                raise OSError("stopped")
            return function(*args, **kwargs)

        return step

    while not found or steps_left < 0:
        old.save(tmp_path)
        steps_left = len(found)
        with monkeypatch.context() as patch:
            for owner, name in [(os, "fsync"), (torch, "save"), (Path, "unlink"), (os, "replace")]:
                patch.setattr(owner, name, stopping(getattr(owner, name)))
            try:
                new.save(tmp_path)
            except OSError:
                assert steps_left < 0
        found.append(StableHLOGraphModule.load(tmp_path)(x).item())
    assert found == sorted(found) and found[0] == 1 and found[-5:] == [2] * 5
    assert len(os.listdir(tmp_path)) == 6 and (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["weights.pt", "manifest.json"])
def test_saving_spares_files_of_the_same_names_that_are_not_ours(name, tmp_path):
    (tmp_path / name).write_text("{}")
    with pytest.raises(FileExistsError, match=name):
        converted(nn.ReLU(), torch.ones(2)).save(tmp_path)
    assert os.listdir(tmp_path) == [name] and (tmp_path / name).read_text() == "{}"
