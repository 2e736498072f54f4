"""torch_xla.stablehlo, and the reader of its folders."""

import runpy
import shutil

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tests.fuzz import readers
from tests.support import ROOT, on_host, run_script
from torch_xla import stablehlo
from torch_xla.stablehlo import StableHLOGraphModule

# What `Small` was saved as by version 1 of the format. It has to load for ever.
VERSION_1 = ROOT / "tests/data" / "exported-v1"


class Small(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Parameter(torch.arange(6.0).view(3, 2))
        self.register_buffer("calls", torch.zeros((), dtype=torch.int64))

    def forward(self, ids, *, scale):
        self.calls.add_(1)
        rows = F.embedding(ids, self.table) * scale
        return {"rows": rows, "more": [self.calls.clone(), torch.rand(8), None]}


def converted(model, *args, **kwargs):
    return stablehlo.exported_program_to_stablehlo(torch.export.export(model, args, kwargs))


@pytest.fixture
def saved(tmp_path):
    return shutil.copytree(VERSION_1, tmp_path / "my model")


def test_another_process_runs_the_folder_without_the_model(tmp_path):
    layers = [nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.MaxPool2d(2), nn.Flatten(2)]
    model = nn.Sequential(*layers, nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)).eval()
    example, x = torch.randn(2, 2, 2, 6, 6)
    stablehlo.save_torch_model_as_stablehlo(model, (example,), tmp_path / "saved")
    text = (tmp_path / "saved" / "forward.mlir").read_text()
    assert "stablehlo.convolution" in text and "custom_call" not in text
    torch.save([x, model(x).detach()], tmp_path / "expected.pt")
    source = """
        import torch
        from torch_xla.stablehlo import StableHLOGraphModule
        x, expected = torch.load("expected.pt")
        got = StableHLOGraphModule.load("saved")(x.to("xla").mT.contiguous().mT)
        assert got.is_xla
        torch.testing.assert_close(got.cpu(), expected, rtol=1e-4, atol=1e-4)
    """
    run_script(source, tmp_path, XLA_CPU_AS_ACCELERATOR="1")


def test_the_program_is_a_portable_artifact_without_chlo(tmp_path):
    class Special(nn.Module):
        def forward(self, x):
            y = x.sigmoid()
            inverses = y.asin(), y.acos(), x.atan(), x.asinh(), (y + 1).acosh(), y.atanh()
            others = x.erf(), x.erfc(), y.erfinv(), y.lgamma(), y.digamma(), x.sinh(), x.cosh()
            return *inverses, *others, x.tan(), y.polygamma(2), x.nextafter(y), *x.topk(3)

    x = torch.randn(2, 9)
    converted(Special(), x).save(tmp_path)
    loaded = StableHLOGraphModule.load(tmp_path)
    artifact = (tmp_path / "forward.mlirbc").read_bytes()
    assert artifact == loaded.get_stablehlo_bytecode()
    assert artifact.startswith(b"ML\xefR") and b"StableHLO_v1.4.0" in artifact
    assert b"chlo" not in artifact and "chlo" not in (tmp_path / "forward.mlir").read_text()
    torch.testing.assert_close(on_host(loaded(x)), Special()(x), rtol=1e-4, atol=1e-5)


def test_the_example(tmp_path, monkeypatch, capsys):
    def scores(action):
        monkeypatch.setattr("sys.argv", ["", action, str(tmp_path / "exported")])
        runpy.run_path(str(ROOT / "examples/export_model.py"))
        return [float(word) for word in capsys.readouterr().out.split()]

    saved = scores("save")
    assert len(saved) == 6 and scores("run") == pytest.approx(saved, abs=1e-5)


def test_options_that_cannot_be_met_are_refused(tmp_path):
    program = StableHLOGraphModule.load(VERSION_1)
    program.save(tmp_path / "a", stablehlo.StableHLOExportOptions(inline_all_constant=False))
    with pytest.raises(NotImplementedError, match="always has its weights"):
        program.save(tmp_path / "b", stablehlo.StableHLOExportOptions(save_weights=False))
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


@pytest.mark.parametrize("source", ["version 1", "version 2", "saved again", "fresh", "functional"])
def test_state_random_numbers_checks_and_nesting(source, saved):
    ids = torch.tensor([2, 0])
    if source == "version 1":
        program = StableHLOGraphModule.load(VERSION_1)
    elif source == "version 2":
        program = StableHLOGraphModule.load(VERSION_1.with_name("exported-v2"))
    elif source == "saved again":
        StableHLOGraphModule.load(saved).save(saved)
        assert (saved / "forward.mlirbc").exists()
        program = StableHLOGraphModule.load(saved)
    else:
        exported = torch.export.export(Small(), (ids,), {"scale": 2})
        exported = exported.run_decompositions({}) if source == "functional" else exported
        program = stablehlo.exported_program_to_stablehlo(exported)
    first = on_host(program(ids, scale=2))
    with pytest.raises(IndexError):
        program(ids + 1, scale=2)
    second = on_host(program(ids.flip(0), scale=2))
    assert first["rows"].tolist() == second["rows"].flip(0).tolist() == [[8, 10], [0, 2]]
    assert (first["more"][0], second["more"][0], first["more"][2]) == (1, 2, None)
    assert not torch.equal(first["more"][1], second["more"][1])


def test_tied_weights_constants_branches_and_written_inputs():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False)
            self.second.weight = self.first.weight

        def forward(self, x):
            y = self.second(self.first(x.mul_(-1))) + torch.tensor([1.0, 2.0]) + torch.arange(2)
            return torch.cond(x.sum() > 0, torch.sin, torch.cos, (y,)).t()

    model = Model()
    program = converted(model, torch.ones(3, 2))
    assert program.get_stablehlo_text().splitlines()[1].count("tensor<2x2xf32>") == 1
    ours, theirs = torch.ones(3, 2), torch.ones(3, 2)
    for _ in range(2):
        torch.testing.assert_close((program(ours).cpu(), ours), (model(theirs), theirs))


def test_a_dynamic_program_serves_the_shapes_that_it_is_traced_with():
    exported = torch.export.export(
        nn.ReLU(), (torch.ones(2),), dynamic_shapes=({0: torch.export.Dim("n")},)
    )
    options = stablehlo.StableHLOExportOptions(override_tracing_arguments=(torch.ones(5),))
    assert "tensor<2xf32>" in stablehlo.exported_program_to_stablehlo(exported).get_stablehlo_text()
    assert stablehlo.exported_program_to_stablehlo(exported, options)(torch.ones(5)).shape == (5,)


@pytest.mark.parametrize(
    ("args", "kwargs", "error", "message"),
    [
        ((torch.tensor([0]),), {"scale": 2}, ValueError, r"args\[0\] .* shape \[2\]"),
        ((torch.zeros(2),), {"scale": 2}, ValueError, "torch.int64"),
        (([0, 1],), {"scale": 2}, TypeError, "exported for a tensor"),
        ((torch.tensor([0, 1]),), {"scale": 3}, ValueError, "= 2, not 3"),
        ((torch.tensor([0, 1]),), {}, TypeError, "scale"),
    ],
)
def test_other_arguments_are_refused(args, kwargs, error, message):
    with pytest.raises(error, match=message):
        StableHLOGraphModule.load(VERSION_1)(*args, **kwargs)


@pytest.mark.parametrize(
    ("function", "named"), [(torch.nonzero, "nonzero"), (lambda x: x.histogram(2)[0], "histogram")]
)
def test_what_stablehlo_cannot_hold_is_named(function, named):
    class Model(nn.Module):
        def forward(self, x):
            return function(x)

    with pytest.raises(NotImplementedError, match=named):
        converted(Model(), torch.ones(3))


def test_a_newer_or_absent_folder_is_refused_by_name(saved):
    (saved / "manifest.json").write_text('{"format": "lazuli-stablehlo", "version": 3}')
    with pytest.raises(ValueError, match="my model' has version 3"):
        StableHLOGraphModule.load(saved)
    with pytest.raises(FileNotFoundError, match="elsewhere"):
        StableHLOGraphModule.load(saved / "elsewhere")


@pytest.mark.parametrize("seed", range(8))
def test_damage_is_refused_by_name_and_nonsense_is_harmless(seed):
    readers.try_export(seed)
