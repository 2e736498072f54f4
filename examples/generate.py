"""Continues a text with a language model."""

import argparse

from transformers import AutoModelForCausalLM, AutoTokenizer

import torch_xla

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("prompt", nargs="?", default="The best thing about compilers is")
parser.add_argument(
    "--model", default="distilbert/distilgpt2", help="a name on the Hub, or a folder"
)
parser.add_argument("--tokens", type=int, default=40)
options = parser.parse_args()

device = torch_xla.device()
tokenizer = AutoTokenizer.from_pretrained(options.model)
model = AutoModelForCausalLM.from_pretrained(options.model).to(device)

# With a static cache the shapes do not grow, so one compiled program serves all new tokens.
tokens = model.generate(
    **tokenizer(options.prompt, return_tensors="pt").to(device),
    max_new_tokens=options.tokens,
    cache_implementation="static",
    do_sample=False,
    pad_token_id=tokenizer.eos_token_id,
)
print(tokenizer.decode(tokens[0]))
