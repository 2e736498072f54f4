"""Four threads answer requests of any length with one model."""

import random
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import SupportsFloat

import torch
from transformers import AutoTokenizer, BertModel

from benchmarks.texts import SENTENCES

NAME = "sentence-transformers/all-MiniLM-L6-v2"


def job(device: str) -> Sequence[SupportsFloat]:
    tokenizer, model = (
        AutoTokenizer.from_pretrained(NAME),
        BertModel.from_pretrained(NAME).to(device),
    )

    @torch.inference_mode()
    def answer(text: str) -> object:
        return (
            model(**tokenizer(text, return_tensors="pt").to(device))
            .last_hidden_state.mean(1)[0]
            .tolist()
        )

    with ThreadPoolExecutor(4) as pool:
        vectors = list(pool.map(answer, random.Random(0).choices(SENTENCES, k=500)))
    return [torch.tensor(vectors).abs().sum()]
