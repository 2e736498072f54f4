"""A save that fails, or that follows a failure, destroys nothing."""

import os
import pickle
import resource
import shutil

import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch import save as bound_early

import torch_xla.core.xla_model as xm
import torch_xla.debug.metrics as met
from tests.support import ROOT, late, run_script
from torch_xla.experimental.distributed_checkpoint import CheckpointManager
from torch_xla.utils import serialization

pytestmark = pytest.mark.filterwarnings(
    "ignore:torch.distributed is disabled", "ignore:Detected an"
)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def spoilt():
    return torch.arange(5.0).to("xla")[late([0, 9, 18])]


def through_a_file(dump):
    def save(state, path):
        with open(path, "wb") as file:
            dump(state, file)

    return save


SAVERS = {
    "torch": bound_early,
    "legacy": lambda state, path: torch.save(state, path, _use_new_zipfile_serialization=False),
    "xm": xm.save,
    "serialization": serialization.save,
    "dcp": lambda state, path: dcp.save(state, checkpoint_id=path),
    "manager": lambda state, path: manager_of(path).save(1, state),
    "file": through_a_file(torch.save),
    "pickle": through_a_file(pickle.dump),
}


def manager_of(folder, **options):
    return CheckpointManager(folder, 1, chkpt_on_preemption=False, **options)


@pytest.mark.parametrize("name", SAVERS)
def test_a_late_error_leaves_the_earlier_file(tmp_path, name):
    good = torch.ones(3).to("xla")
    SAVERS[name]({"a": good, "b": good + 1}, tmp_path / "saved")
    before, state = contents(tmp_path), {"a": good + 2, "b": spoilt()}
    # The second time, the error has been reported, and the tensor still has no value.
    for _ in range(1 if name in ("file", "pickle") else 2):
        with pytest.raises(IndexError):
            SAVERS[name](state, tmp_path / "saved")
        assert contents(tmp_path) == before


@pytest.mark.parametrize("kind", ["script", "trace", "export"])
def test_a_late_error_leaves_the_earlier_program(tmp_path, kind):
    model, x = torch.nn.Linear(3, 3).to("xla").requires_grad_(False), torch.ones(3).to("xla")
    save, make = {
        "script": (torch.jit.save, lambda: torch.jit.script(model)),
        "trace": (torch.jit.save, lambda: torch.jit.trace(model, x)),
        "export": (torch.export.save, lambda: torch.export.export(model, (x,))),
    }[kind]
    program = make()
    save(program, tmp_path / "saved.pt2")
    before = contents(tmp_path)
    model.bias.add_(spoilt())
    with pytest.raises(IndexError):
        save(program, tmp_path / "saved.pt2")
    assert contents(tmp_path) == before


def test_a_background_save_that_fails_unheard_fails_the_process(tmp_path):
    source = """
        import resource, torch
        from torch_xla.experimental.distributed_checkpoint import CheckpointManager
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, resource.RLIM_INFINITY))
        CheckpointManager("saved", 1).save_async(1, {"w": torch.ones(10_000)})
        print("the end")
    """
    done = run_script(source, tmp_path, succeeds=False)
    assert done.stdout == "the end\n" and "could not be saved" in done.stderr


@pytest.mark.parametrize("name", ["torch", "legacy", "file"])
def test_what_is_saved_loads(tmp_path, name):
    SAVERS[name]({"x": torch.arange(3).to("xla") + 1, "y": "text"}, tmp_path / "é")
    loaded = torch.load(tmp_path / "é")
    assert loaded["x"].tolist() == [1, 2, 3] and loaded["y"] == "text"


def test_views_of_one_storage_cost_no_further_reads(tmp_path):
    whole = torch.arange(100.0).to("xla")
    torch.save(list(whole.split(2)), tmp_path / "views")
    assert met.metric_data("InboundData")[1] <= 2 * whole.nbytes


def test_a_file_may_be_overwritten_where_the_graph_cannot_be_cut(tmp_path):
    source = """
        import pathlib, torch, torch_xla
        from torch_xla.experimental.scan import scan

        def note(x):
            pathlib.Path("note").write_text("text")
            return x * 2

        op = torch.library.custom_op(
            "test::note", note, mutates_args=(), schema="(Tensor x) -> Tensor", device_types="cpu")
        x = note(torch.ones(256).to("xla"))
        with torch_xla.compile(full_graph=True):
            x = note(x + 1)
        x, _ = scan(lambda carry, row: (note(carry), row), x, torch.ones(2, 256).to("xla"))
        for _ in range(5):
            assert op(x + 1).sum().item() == 256 * 50
    """
    run_script(source, tmp_path)


def state_of(value):
    return {"x": torch.full((3,), float(value)).to("xla")}


def restored(manager, step):
    state = state_of(-1)
    manager.restore(step, state)
    return state["x"][0].item()


def test_a_manager_leaves_what_it_did_not_write(tmp_path):
    for name in ("1/samples.txt", ".partial/a", ".removed/a", ".replaced-1/a", "4/.metadata", "5"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("mine")
    dcp.save(state_of(6), checkpoint_id=tmp_path / "6")
    manager_of(tmp_path / "other").save(7, state_of(7))
    (tmp_path / "7").symlink_to(tmp_path / "other/7")
    shutil.copytree(tmp_path / "other/7", tmp_path / "8")
    before, manager = contents(tmp_path), manager_of(tmp_path, max_to_keep=1)
    for step, value in ((1, 0), (1, 1)):
        manager.save(step, state_of(value))
        assert restored(manager, step) == value
    for step in range(4, 9):
        with pytest.raises(FileExistsError, match="not replaced"):
            manager.save(step, state_of(0))
    manager.save(2, state_of(2))
    manager.save(3, state_of(3))
    assert manager.all_steps() == [3, 4, 6, 7, 8] and not (tmp_path / "2").exists()
    assert [restored(manager, step) for step in (3, 6, 7, 8)] == [3, 6, 7, 7]
    shutil.rmtree(tmp_path / "3")
    assert contents(tmp_path) == before


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("step", [1, 2])
def test_a_full_disk_leaves_the_earlier_checkpoint_and_nothing_else(tmp_path, threads, step):
    manager = manager_of(tmp_path, max_to_keep=1, num_of_threads=threads)
    manager.save(1, state_of(1))
    before, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    state = {"large": torch.ones(2**20), **{str(i): torch.ones(2) for i in range(8)}}
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, limits[1]))
    try:
        with pytest.raises((OSError, RuntimeError)):
            manager.save(step, state)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == before and os.listdir(tmp_path) == ["1"]


def test_checkpoints_of_the_first_release_open_and_are_managed(tmp_path):
    shutil.copytree(ROOT / "tests/data/checkpoints-v1", tmp_path, dirs_exist_ok=True)
    manager = manager_of(tmp_path, max_to_keep=1)
    state = {"model": {"weight": torch.zeros(2, 3).to("xla")}, "epoch": 0}
    manager.restore(10, state)
    assert state["model"]["weight"].tolist() == [[0, 1, 2], [3, 4, 5]] and state["epoch"] == 7
    shutil.copytree(tmp_path / "10", tmp_path / ".replaced-5")
    assert manager.all_steps() == [5, 10]
    manager.save(10, state_of(10))
    assert restored(manager, 10) == 10
    assert os.listdir(tmp_path) == ["10"] and len(os.listdir(tmp_path / "10")) == 2
