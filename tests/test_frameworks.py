"""transformers, PEFT, accelerate and Lightning give on `xla` what they give on the CPU."""

import importlib.util

import pytest
import torch

from tests.support import ROOT, run_script

TOLERANCES = {
    "trainer_evaluates_and_resumes": 1e-4,
    "trainer_in_bf16_with_varying_lengths_and_checkpointing": 2e-2,
    "generation": 0,
    "loading_and_saving_in_bf16": 3e-2,
    "lora": 1e-4,
    "accelerate_accumulates_and_restores": 1e-4,
    "lightning_fits_and_resumes": 1e-4,
    "fabric": 1e-4,
    "examples": 1e-3,
}


def running(path, *arguments):
    argv = [str(ROOT / path), *arguments]
    return f"import runpy, sys; sys.argv = {argv!r}; runpy.run_path(sys.argv[0], None, '__main__')"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    for package in ("transformers", "accelerate", "peft", "lightning"):
        if importlib.util.find_spec(package) is None:
            pytest.skip(f"{package} is not installed")
    found = {}
    for device in ("xla", "cpu"):
        folder = tmp_path_factory.mktemp(device)
        source = running("tests/framework_programs.py", device, *TOLERANCES)
        run_script(source, folder, USE_TORCH_XLA=str(int(device == "xla")), HF_HUB_OFFLINE="1")
        found[device] = torch.load(folder / "results.pt")
    return found


@pytest.mark.parametrize(("name", "tolerance"), TOLERANCES.items())
def test_program(results, name, tolerance):
    got, want = results["xla"][name], results["cpu"][name]
    for result in (want, got):
        if isinstance(result, str):
            pytest.fail(result, pytrace=False)
    torch.testing.assert_close(got, want, rtol=tolerance, atol=tolerance)


def test_the_image_example_learns(tmp_path):
    output = run_script(running("examples/classify_images.py", "--epochs=2"), tmp_path).stdout
    assert float(output.split()[-1]) > 0.8
