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


@pytest.mark.cpu_plugin
def test_trainer_with_fsdp_v2_saves_what_it_can_load(tmp_path):
    pytest.importorskip("transformers")
    source = """
        import torch, transformers

        def run(folder, checkpoint=None):
            torch.manual_seed(0)
            sizes = dict(vocab_size=16, hidden_size=8, intermediate_size=8, num_hidden_layers=1)
            config = transformers.LlamaConfig(**sizes, num_attention_heads=1)
            rows = [{"input_ids": row, "labels": row} for row in torch.randint(16, (16, 4))]
            layers = dict(transformer_layer_cls_to_wrap="LlamaDecoderLayer")
            fsdp = dict(xla=True, xla_fsdp_v2=True, **layers)
            arguments = transformers.TrainingArguments(
                folder, max_steps=2, save_steps=1, learning_rate=0.1, fsdp=True, fsdp_config=fsdp)
            model = transformers.LlamaForCausalLM(config)
            transformers.Trainer(model, arguments, train_dataset=rows).train(checkpoint)
            saved = transformers.LlamaForCausalLM.from_pretrained(f"{folder}/checkpoint-2")
            trained = [parameter.cpu() for parameter in model.parameters()]
            torch.testing.assert_close(list(saved.parameters()), trained)
            return saved.state_dict()

        torch.testing.assert_close(run("whole"), run("resumed", "whole/checkpoint-1"))
    """
    run_script(source, tmp_path, XLA_USE_SPMD="1", CPU_NUM_DEVICES="2", HF_HUB_OFFLINE="1")
