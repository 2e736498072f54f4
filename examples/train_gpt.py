"""Trains a small GPT on Python's own help topics, and times a step on `xla` and on the CPU."""

import argparse
import statistics
import time
from collections.abc import Callable
from pydoc_data.topics import topics

import torch
import torch.nn.functional as F
from torch import nn
from tqdm import tqdm

import torch_xla

CONTEXT, WIDTH, HEADS, LAYERS, BATCH = 64, 128, 4, 3, 16

TEXT = " ".join("\n".join(topics.values()).split())
ALPHABET = sorted(set(TEXT))


def encode(text: str) -> torch.Tensor:
    codes = {letter: code for code, letter in enumerate(ALPHABET)}
    return torch.tensor([codes[letter] for letter in text])


class Gpt(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.letters = nn.Embedding(len(ALPHABET), WIDTH)
        self.places = nn.Embedding(CONTEXT, WIDTH)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                WIDTH, HEADS, 4 * WIDTH, 0.0, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(LAYERS)
        )
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, len(ALPHABET)))

    def forward(self, codes: torch.Tensor) -> torch.Tensor:
        length = codes.shape[1]
        x = self.letters(codes) + self.places.weight[:length]
        mask = nn.Transformer.generate_square_subsequent_mask(length, codes.device)
        for layer in self.layers:
            x = layer(x, mask, is_causal=True)
        logits: torch.Tensor = self.head(x)
        return logits


def trainer(device: str) -> tuple[Gpt, Callable[[], float]]:
    """The model, and a function that takes one step and returns its loss."""
    torch.manual_seed(0)
    model = Gpt().to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    windows = encode(TEXT).unfold(0, CONTEXT + 1, 1)

    def step() -> float:
        batch = windows[torch.randint(len(windows), (BATCH,))].to(device)
        optimizer.zero_grad()
        loss = F.cross_entropy(model(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten())
        loss.backward()
        optimizer.step()
        torch_xla.sync()
        return loss.item()

    return model, step


def milliseconds(step: Callable[[], float]) -> float:
    start = time.perf_counter()
    step()
    return 1e3 * (time.perf_counter() - start)


@torch.no_grad()
def continue_text(model: Gpt, text: str, letters: int) -> str:
    for _ in range(letters):
        logits = model(encode(text[-CONTEXT:])[None].to("xla"))[0, -1]
        text += ALPHABET[int(torch.multinomial((logits / 0.6).softmax(0), 1))]
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    steps = parser.parse_args().steps
    model, step = trainer("xla")
    progress = tqdm(range(1, steps + 1), unit="step")
    for number in progress:
        loss = step()
        if number == 1 or number % max(steps // 10, 1) == 0:
            progress.write(f"step {number:5}  loss {loss:.3f}")
    print("\n" + continue_text(model, "The value of an expression ", 240) + "\n")

    eager_step = trainer("cpu")[1]
    pairs = [[milliseconds(each) for each in [step] * 5 + [eager_step] * 5] for _ in range(6)]
    ours = statistics.median(time for pair in pairs for time in pair[:5])
    eager = statistics.median(time for pair in pairs for time in pair[5:])
    print(f"One step: {ours:.1f} ms on xla, {eager:.1f} ms in eager PyTorch ({eager / ours:.2f}x)")


if __name__ == "__main__":
    main()
