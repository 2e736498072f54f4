"""Checks of the device that the frameworks take. It is they that import `torch_xla` here."""

from transformers.modeling_utils import PreTrainedModel  # noqa: F401  # isort: skip

import contextlib
import io
import os
import threading
from pathlib import Path
from unittest import mock

import accelerate
import lightning
import pytest
import torch
import transformers
from accelerate import Accelerator, PartialState
from torch.utils.data import DataLoader
from transformers import TrainingArguments

import torch_xla.runtime as xr
from tests.distributed.support import run_checks
from tests.support import late


@contextlib.contextmanager
def new_program(**variables):
    accelerate.state.AcceleratorState._reset_state(True)
    with mock.patch.dict(os.environ, variables):
        yield


@contextlib.contextmanager
def a_gpu():
    with (
        mock.patch.multiple(
            torch.cuda, is_available=lambda: True, device_count=lambda: 1, set_device=mock.DEFAULT
        ),
        mock.patch.object(PartialState, "default_device", torch.device("cuda")),
        mock.patch.object(accelerate.state, "check_cuda_p2p_ib_support"),
    ):
        yield


def model():
    torch.manual_seed(0)
    sizes = {"vocab_size": 16, "n_embd": 8, "n_layer": 1, "n_head": 1, "n_positions": 8}
    dropout = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, **dropout))


def trained(folder, checkpoint=None, **options):
    rows = [{"input_ids": row, "labels": row} for row in torch.arange(32).view(8, 4) % 13]
    schedule = {"max_steps": 2, "save_steps": 1, "logging_steps": 1, "learning_rate": 0.01}
    arguments = TrainingArguments(folder, **schedule, **options)
    trainer = transformers.Trainer(model(), arguments, train_dataset=rows)
    with contextlib.redirect_stdout(io.StringIO()) as output:
        trainer.train(checkpoint)
    assert "'loss'" in output.getvalue()
    return trainer


def check_trainer_changes_device_between_runs():
    on_cpu = trained("cpu", use_cpu=True)
    assert (
        on_cpu.model.device.type == "cpu"
        and type(on_cpu.get_train_dataloader()).__name__ == "DataLoaderShard"
    )
    assert "xla" not in torch.load("cpu/checkpoint-1/rng_state.pth", weights_only=False)
    resumed = trained("xla", "cpu/checkpoint-1")
    assert resumed.model.device.type == "xla" and resumed.is_local_process_zero()
    torch.testing.assert_close(resumed.model.lm_head.weight.cpu(), on_cpu.model.lm_head.weight)


def check_asking_for_the_cpu():
    for variables, options in (
        ({}, {"cpu": True}),
        ({"PJRT_DEVICE": "CPU"}, {"cpu": True}),
        ({"ACCELERATE_USE_CPU": "true"}, {}),
        ({"ACCELERATE_TORCH_DEVICE": "cpu"}, {}),
    ):
        with new_program(**variables):
            PartialState()
            accelerator = Accelerator(**options)
            assert accelerator.distributed_type == "NO"
            assert next(iter(accelerator.prepare(DataLoader(range(3))))).is_cpu


def check_all_threads_see_the_choice():
    with new_program():
        Accelerator(cpu=True)
        seen = []
        thread = threading.Thread(target=lambda: seen.append(PartialState().device.type))
        thread.start()
        thread.join()
        assert seen == ["cpu"]


def check_a_gpu_is_left_only_on_request():
    for variables, want in (
        ({}, "cuda"),
        ({"PJRT_DEVICE": "CPU"}, "xla"),
        ({"USE_TORCH_XLA": "1"}, "xla"),
    ):
        with a_gpu(), new_program(**variables):
            assert Accelerator().device.type == want
            arguments = TrainingArguments("gpu")
            assert (arguments.device.type, arguments.n_gpu) == (want, int(want == "cuda"))
    with a_gpu():
        assert not lightning.pytorch.accelerators.XLAAccelerator.is_available()


def check_cudas_mixed_precision_is_off_without_a_gpu():
    with (
        mock.patch.object(torch.cuda, "is_available", return_value=False),
        pytest.warns(UserWarning),
    ):
        assert not torch.amp.GradScaler("cuda").is_enabled()
        with torch.autocast("cuda", torch.bfloat16):
            assert not torch.is_autocast_enabled("cuda")


def check_mixed_precision_takes_effect():
    for plugin in ("CPU", "CUDA"):
        for name, dtype in (("bf16", torch.bfloat16), ("fp16", torch.float16)):
            accelerate.utils.is_torch_xla_available.cache_clear()
            with new_program(), mock.patch.object(xr, "device_type", return_value=plugin):
                accelerator, layer, seen = (
                    Accelerator(mixed_precision=name),
                    torch.nn.Linear(2, 2),
                    [],
                )
                layer.register_forward_hook(lambda _, __, y, seen=seen: seen.append(y.dtype))
                network, optimizer = accelerator.prepare(
                    torch.nn.Sequential(layer), torch.optim.SGD(layer.parameters(), 1)
                )
                want = layer.bias.detach().cpu() - 0.25
                accelerator.backward(network(torch.ones(2).to("xla")).sum() / 4)
                optimizer.step()
                assert seen == [dtype]
                torch.testing.assert_close(layer.bias.detach().cpu(), want)
    accelerate.utils.is_torch_xla_available.cache_clear()


def check_a_late_error_leaves_the_saved_model():
    with new_program():
        network = model().to("xla")
        savers = network.save_pretrained, lambda *a, **k: Accelerator().save_model(network, *a, **k)
        network.save_pretrained("saved", max_shard_size=1000)
        before = {path: path.read_bytes() for path in Path("saved").iterdir()}
        bias = network.transformer.ln_f.bias
        bias.data = bias.detach()[late(range(0, 72, 9))]
        for save in savers:
            with pytest.raises(IndexError):
                save("saved", max_shard_size=2000)
            assert {path: path.read_bytes() for path in Path("saved").iterdir()} == before


if __name__ == "__main__":
    run_checks(globals())
