"""Random chains of ops over tensors with bounded sizes, to compare with the CPU."""

import random

import torch
import torch.nn.functional as F

import torch_xla

ROWS, COLUMNS = 6, 4


def _axis(x, rng):
    return rng.randrange(x.dim())


def _part(x, axis, where):
    return x[(slice(None),) * axis + (where,)]


def _slice(x, rng):
    where = rng.choice([slice(1, None), slice(None, -1), slice(-2, None), slice(0, 3, 2), slice(2)])
    return _part(x, _axis(x, rng), where)


def _write_slice(x, rng):
    y = x.clone()
    _part(y, _axis(x, rng), rng.choice([slice(1, None), slice(2), slice(0, None, 2)])).mul_(3)
    return y


def _reduce(x, rng):
    axis = _axis(x, rng)
    reduction = rng.choice([torch.sum, torch.mean, torch.logsumexp])
    return x - reduction(x, axis, keepdim=True)


def _gather(x, rng):
    axis = _axis(x, rng)
    backwards = torch.arange(x.shape[axis], device=x.device).flip(0)
    return x.index_select(axis, backwards).index_add(axis, backwards // 2, x)


def _sort(x, rng):
    return x.sort(dim=_axis(x, rng), descending=rng.random() < 0.5, stable=True).values


def _masked_write(x, rng):
    y = x.clone()
    y[x > 0.3] = x[x > 0.3].log()
    return y


# Each takes a matrix and gives one.
STEPS = [
    lambda x, rng: x.tanh() * 2,
    lambda x, rng: x / x.square().sqrt().add(0.5),
    lambda x, rng: x + x.sum() / (x.numel() + 1 if rng.random() < 0.2 else x.shape[0] + 1),
    lambda x, rng: x.t(),
    lambda x, rng: x.t().contiguous().view(x.shape),
    lambda x, rng: (x @ x.t()).sin(),
    lambda x, rng: x.softmax(_axis(x, rng)),
    lambda x, rng: x.cumsum(_axis(x, rng)),
    lambda x, rng: x.flip(_axis(x, rng)),
    lambda x, rng: torch.cat([x, x.cos()], _axis(x, rng)),
    lambda x, rng: torch.stack([x, -2 * x], 1).flatten(0, 1),
    lambda x, rng: torch.stack([x, x * x]).flatten(0, 1),
    lambda x, rng: F.pad(x, (1, 2, 0, 1), value=0.5),
    lambda x, rng: x.tril() + x.new_ones(x.shape),
    lambda x, rng: x[x.sum(1) > 0.123],
    lambda x, rng: x.unsqueeze(1).expand(-1, 3, -1).sum(1),
    _slice,
    _write_slice,
    _reduce,
    _gather,
    _sort,
    _masked_write,
]


def _source(rng, device):
    """A leaf, and some of its rows and columns. All that is left out is NaN, the first row and
    column included, which are what the padding of a selection repeats."""
    rows = torch.arange(ROWS).ne(0) & (torch.rand(ROWS) < rng.choice([0, 0.3, 0.7, 0.7, 1]))
    columns = torch.arange(COLUMNS).ne(0) & (torch.rand(COLUMNS) < 0.7)
    both_bounded = rng.random() < 0.4
    data = torch.randn(ROWS, COLUMNS, dtype=torch.float64)
    data[~rows] = torch.nan
    if both_bounded:
        data[:, ~columns] = torch.nan
    leaf = data.to(device).requires_grad_()
    x = leaf[rows.to(device)]
    return leaf, x[:, columns.to(device)] if both_bounded else x


def run(seed, device):
    """The chain's result and the gradient of its source."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    with torch_xla.bounded_shapes():
        leaf, x = _source(rng, device)
        for step in rng.choices(STEPS, k=4):
            x = step(x, rng)
        (x.sin() + x).sum().backward()
    return x.detach(), leaf.grad


def check(seeds):
    results = [run(seed, "xla") for seed in seeds]
    torch_xla.sync()
    for seed, got in zip(seeds, results, strict=True):
        torch.testing.assert_close(
            [each.cpu() for each in got],
            list(run(seed, "cpu")),
            equal_nan=True,
            msg=lambda text, seed=seed: f"seed {seed}: {text}",
        )
