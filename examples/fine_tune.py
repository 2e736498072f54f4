"""Fine-tunes a language model on Python's help topics with transformers' Trainer.

Nothing here names the device: Trainer uses `xla` whenever torch_xla is installed.
"""

import argparse
from pydoc_data.topics import topics

from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "--model", default="distilbert/distilgpt2", help="a name on the Hub, or a folder"
)
parser.add_argument("--steps", type=int, default=30)
parser.add_argument("--output", default="fine-tuned")
options = parser.parse_args()

tokenizer = AutoTokenizer.from_pretrained(options.model)
model = AutoModelForCausalLM.from_pretrained(options.model)

# Rows of one length make every step the same program, which is compiled once.
text = " ".join(" ".join(topics.values()).split())[:100_000]
tokens = tokenizer(text, return_tensors="pt", verbose=False).input_ids[0]
rows = [{"input_ids": row, "labels": row} for row in tokens.split(64)[:-1]]

arguments = TrainingArguments(
    options.output,
    max_steps=options.steps,
    per_device_train_batch_size=4,
    per_device_eval_batch_size=4,
    logging_steps=10,
    save_strategy="no",
)
trainer = Trainer(model, arguments, train_dataset=rows[8:], eval_dataset=rows[:8])
before = trainer.evaluate()["eval_loss"]
trainer.train()
after = trainer.evaluate()["eval_loss"]
trainer.save_model()
tokenizer.save_pretrained(options.output)
print(f"held-out loss on {model.device}: {before:.4f} -> {after:.4f}")
