"""A conversation through a plain generate(), in the checkpoint's own type."""

from collections.abc import Sequence
from typing import Any, SupportsFloat

from transformers import AutoTokenizer, LlamaForCausalLM

NAME, TOLERANCE = "HuggingFaceTB/SmolLM2-135M-Instruct", 0.02
QUESTIONS = [
    "What is a lighthouse for?",
    "How far away can one be seen?",
    "Who looked after the lamp?",
    "Write a few lines about such a keeper.",
    "Now make it rhyme.",
]


def job(device: str) -> Sequence[SupportsFloat]:
    tokenizer, model = (
        AutoTokenizer.from_pretrained(NAME),
        LlamaForCausalLM.from_pretrained(NAME).to(device),
    )
    scores = []
    for question in QUESTIONS:
        prompt: Any = tokenizer.apply_chat_template(
            [{"role": "user", "content": question}],
            add_generation_prompt=True,
            return_tensors="pt",
            return_dict=True,
        )
        prompt = prompt.to(device)
        reply = model.generate(
            **prompt,
            do_sample=False,
            min_new_tokens=48,
            max_new_tokens=48,
            output_logits=True,
            return_dict_in_generate=True,
        )
        tokenizer.decode(reply.sequences[0])
        scores.append(reply.logits[0].max().item())
    return scores
