"""Trainer with dynamic padding, and an evaluation and a checkpoint after each epoch."""

import random
from collections.abc import Sequence
from typing import SupportsFloat

from transformers import AutoTokenizer, BertForSequenceClassification, Trainer, TrainingArguments

from benchmarks.texts import SENTENCES

NAME, TOLERANCE = "sentence-transformers/all-MiniLM-L6-v2", 0.02


def job(device: str) -> Sequence[SupportsFloat]:
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    rows = [
        {**tokenizer(s, truncation=True, max_length=64), "label": len(s) % 2}
        for s in random.Random(0).sample(SENTENCES, 300)
    ]
    model = BertForSequenceClassification.from_pretrained(
        NAME, hidden_dropout_prob=0, attention_probs_dropout_prob=0
    )
    arguments = TrainingArguments(
        "output",
        num_train_epochs=2,
        eval_strategy="epoch",
        save_strategy="epoch",
        logging_steps=10,
        report_to=[],
        use_cpu=device == "cpu",
    )
    trainer = Trainer(
        model,
        arguments,
        train_dataset=rows[:240],
        eval_dataset=rows[240:],
        processing_class=tokenizer,
    )
    loss = trainer.train().training_loss
    assert model.device.type == device
    return loss, trainer.evaluate()["eval_loss"]
