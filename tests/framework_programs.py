"""Programs that use the frameworks as their manuals say. test_frameworks.py runs them in a process
for each device, because Trainer and accelerate choose theirs on import."""

import contextlib
import io
import runpy
import sys
import traceback
from pathlib import Path

import accelerate
import lightning
import peft
import tokenizers
import torch
import transformers
from safetensors.torch import load_file
from torch import nn
from torch.utils._pytree import tree_map_only
from torch.utils.data import DataLoader, TensorDataset
from transformers import AutoModelForCausalLM, Trainer, TrainingArguments

from torch_xla.lightning import XLAAccelerator


def llama(**config):
    torch.manual_seed(0)
    sizes = {"vocab_size": 64, "hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1, "initializer_range": 0.3}
    config = transformers.LlamaConfig(**sizes, **heads, pad_token_id=0, eos_token_id=None, **config)
    return transformers.LlamaForCausalLM(config)


def tokenizer():
    letters = ["<pad>", *"abcdefghijklmnopqrstuvwxyz "]
    model = tokenizers.models.BPE({letter: i for i, letter in enumerate(letters)}, merges=[])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(model), pad_token="<pad>", padding_side="left"
    )


def rows(count):
    return torch.randint(1, 16, (count, 8), generator=torch.Generator().manual_seed(1))


def curves(trainer, *keys):
    return [[line[key] for line in trainer.state.log_history if key in line] for key in keys]


def trainer_evaluates_and_resumes(device):
    data = [{"input_ids": row, "labels": row} for row in rows(44)]

    def run(folder, checkpoint=None):
        schedule = {"logging_steps": 1, "eval_strategy": "epoch", "save_steps": 3}
        arguments = TrainingArguments(folder, learning_rate=3e-3, num_train_epochs=2, **schedule)
        model = llama(tie_word_embeddings=True)
        trainer = Trainer(model, arguments, train_dataset=data[:32], eval_dataset=data[32:])
        trainer.train(resume_from_checkpoint=checkpoint)
        assert model.device.type == device
        return [curves(trainer, "loss", "grad_norm", "eval_loss"), model.lm_head.weight]

    whole = run("whole")
    torch.testing.assert_close(run("resumed", "whole/checkpoint-3"), whole, rtol=1e-4, atol=1e-4)
    return whole


def trainer_in_bf16_with_varying_lengths_and_checkpointing(device):
    data = [{"input_ids": row[: 3 + i // 3].tolist()} for i, row in enumerate(rows(12))]
    options = {"bf16": True, "use_cpu": device == "cpu", "gradient_checkpointing": True}
    arguments = TrainingArguments(
        "bf16", per_device_train_batch_size=2, num_train_epochs=1, logging_steps=1, **options
    )
    model, dtypes = llama(), set()
    model.lm_head.register_forward_hook(lambda _, __, logits: dtypes.add(logits.dtype))
    collator = transformers.DataCollatorForLanguageModeling(tokenizer(), mlm=False)
    trainer = Trainer(model, arguments, collator, train_dataset=data)
    trainer.train()
    assert dtypes == {torch.bfloat16} and model.dtype == torch.float32
    return curves(trainer, "loss")


def generation(device):
    model = llama().to(device).eval()
    prompts = tokenizer()(["once upon", "a time"], padding=True, return_tensors="pt").to(device)

    def generate(seed=0, **options):
        transformers.set_seed(seed)
        return model.generate(**prompts, max_new_tokens=6, **options).tolist()

    samples = [generate(seed, do_sample=True, top_k=20, top_p=0.9) for seed in (1, 1, 2)]
    assert samples[0] == samples[1] != samples[2]
    pipeline = transformers.pipeline("text-generation", model, tokenizer=tokenizer(), device=device)
    (piped,) = pipeline("once", max_new_tokens=4, do_sample=False, return_tensors=True)
    kinds = [{}, {"cache_implementation": "static"}, {"num_beams": 3, "repetition_penalty": 1.3}]
    return [[generate(**options) for options in kinds], piped["generated_token_ids"]]


def loading_and_saving_in_bf16(device):
    llama(tie_word_embeddings=True).save_pretrained("before")
    model = AutoModelForCausalLM.from_pretrained("before", device_map=device, dtype=torch.bfloat16)
    with torch.no_grad():
        model.train().get_input_embeddings().weight.mul_(0.5)
    model.save_pretrained("after")
    assert model.device.type == device
    return [load_file("after/model.safetensors"), model(rows(2).to(device)).logits]


def lora(device):
    config = peft.LoraConfig(r=2, target_modules=["q_proj", "v_proj"])
    model, ids = peft.get_peft_model(llama(), config).to(device), rows(4).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(2):
        optimizer.zero_grad()
        model(ids, labels=ids).loss.backward()
        optimizer.step()
    model.save_pretrained("adapter")
    again = peft.PeftModel.from_pretrained(llama().to(device), "adapter")
    return [model(ids).logits, again.merge_and_unload()(ids).logits]


def accelerate_accumulates_and_restores(device):
    accelerate.state.AcceleratorState._reset_state(True)  # Trainer has been here
    accelerator, model = accelerate.Accelerator(gradient_accumulation_steps=2), llama()
    model, optimizer, loader = accelerator.prepare(
        model, torch.optim.SGD(model.parameters(), 0.1, 0.9), DataLoader(rows(12), batch_size=4)
    )

    def epoch():
        for ids in loader:
            with accelerator.accumulate(model):
                accelerator.backward(model(ids, labels=ids).loss)
                optimizer.step()
                optimizer.zero_grad()
        return model.lm_head.weight.clone()

    first = epoch()
    accelerator.save_state("state")
    second = epoch()
    accelerator.load_state("state")
    torch.testing.assert_close(epoch(), second)
    assert second.device.type == device
    return [first, second]


def regression():
    torch.manual_seed(0)
    x = torch.randn(16, 4)
    return nn.Linear(4, 1), DataLoader(TensorDataset(x, x.sum(1, keepdim=True)), batch_size=4)


def lightning_fits_and_resumes(device):
    network, loader = regression()

    class Regressor(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = network

        def training_step(self, batch):
            assert batch[0].device.type == device
            return nn.functional.mse_loss(self.network(batch[0]), batch[1])

        def validation_step(self, batch):
            self.log("error", self.training_step(batch))

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), lr=0.02)

    errors, checkpoint = [], None
    for epochs in (1, 2):
        trainer = lightning.Trainer(
            accelerator=XLAAccelerator() if device == "xla" else "auto",
            max_epochs=epochs,
            gradient_clip_val=1.0,
            callbacks=[lightning.pytorch.callbacks.DeviceStatsMonitor(cpu_stats=False)],
        )
        trainer.fit(Regressor(), loader, loader, ckpt_path=checkpoint)
        checkpoint = trainer.checkpoint_callback.best_model_path
        errors.append(trainer.callback_metrics["error"])
    return [errors, torch.load(checkpoint)["state_dict"]]


def fabric(device):
    fabric = lightning.Fabric(accelerator=XLAAccelerator() if device == "xla" else "auto")
    fabric.launch()
    model, loader = regression()
    model, optimizer = fabric.setup(model, torch.optim.Adam(model.parameters(), lr=0.02))
    for x, y in fabric.setup_dataloaders(loader):
        optimizer.zero_grad()
        fabric.backward(nn.functional.mse_loss(model(x), y))
        optimizer.step()
    fabric.save("fabric.ckpt", {"model": model})
    assert x.device.type == device
    return fabric.load("fabric.ckpt")["model"]


def examples(device):
    def run(name, *arguments):
        sys.argv = [name, *arguments]
        with contextlib.redirect_stdout(io.StringIO()) as output:
            runpy.run_path(str(Path(__file__).parent.parent / "examples" / name))
        return output.getvalue().splitlines()[-1]

    accelerate.state.AcceleratorState._reset_state(True)
    llama().save_pretrained("tiny")
    tokenizer().save_pretrained("tiny")
    *_, where, before, _, after = run("fine_tune.py", "--model=tiny", "--steps=2").split()
    assert where.startswith(device) and float(after) < float(before)
    assert run("generate.py", "once", "--model=fine-tuned", "--tokens=3").startswith("o")
    return [float(before), float(after)]


if __name__ == "__main__":
    device, *names = sys.argv[1:]
    results = {}
    for name in names:
        try:
            results[name] = tree_map_only(torch.Tensor, torch.Tensor.cpu, globals()[name](device))
        except Exception:
            results[name] = traceback.format_exc()
    torch.save(results, "results.pt")
