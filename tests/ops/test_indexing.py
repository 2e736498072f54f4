"""The corners of indexing, embeddings and rearranging, against the CPU."""

import pytest
import torch
import torch.nn.functional as F

from tests.support import same_results

CUBE = torch.arange(60.0).view(3, 4, 5)
PICKS = torch.tensor([[2, -1], [0, 2]])


def written(x, subscript, values):
    x = x.clone()
    x[subscript] = values
    return x


def test_advanced_indexing():
    def compute(x, i):
        return {
            "leading": x[i],
            "adjacent": x[:, i, i[0]],
            "apart": x[i, :, i[1].int()],
            "of a transpose": x.mT[:, i[0]],
            "from the host": x[[0, 2], 1:, PICKS],
            "none": x[i[:0]],
            "written": written(x, (i[1], slice(None), i[0]), x[0, :, 0]),
            "added": x.index_put((i, i), x[0, 0], accumulate=True),
        }

    same_results(compute, CUBE, PICKS)


def test_writing_through_a_mask_needs_no_count():
    def compute(x):
        rows = x[0, :, 0] > 7
        return {
            "number": written(x, x > 20, -1),
            "row": written(x, (slice(None), rows), x[0, 0]),
            "each": written(x, (slice(None), rows), -x[:, :2]),
            "added": x.index_put((x[..., 0] > 30,), x[1, 1], accumulate=True),
            "scattered": x.masked_scatter(x % 3 == 0, -x),
            "positions": (x % 25 == 0).nonzero_static(size=5),
        }

    same_results(compute, CUBE)


def test_an_expanded_index_moves_whole_rows():
    def compute(x, i):
        index = i.view(1, -1, 1).expand(3, -1, 5)
        results = {"gather": x.gather(1, index), "part": x.gather(1, index[:2, :, :3])}
        for how in ("sum", "prod", "mean", "amax", "amin"):
            results[how] = x.scatter_reduce(1, index, x - 30, how, include_self=False)
        return results

    same_results(compute, CUBE.long(), torch.tensor([3, 0, 3]))


BAD_INDEXING = {
    "index": lambda x, i: x[i],
    "index from the end": lambda x, i: x[:, -i - 2],
    "index_put": lambda x, i: x.index_put((i,), x[0]),
    "too few values": lambda x, i: written(x, x > 5, x[0, 0]),
    "index_select": lambda x, i: x.index_select(0, -i),
    "index_select along dim 1": lambda x, i: x.index_select(1, i + 1),
    "index_add": lambda x, i: x.index_add(0, i, x[:2]),
    "index_add with alpha": lambda x, i: x.index_add(0, i, x[:2], alpha=2),
    "index_copy": lambda x, i: x.index_copy(0, i, x[:2]),
    "index_fill": lambda x, i: x.index_fill(0, i, 1),
    "gather": lambda x, i: x.gather(0, i.view(2, 1, 1)),
    "scatter": lambda x, i: x.scatter(0, -i.view(2, 1, 1), 1),
    "take": lambda x, i: x.take(i * 20),
    "masked_scatter": lambda x, i: x.masked_scatter(x > 5, x[0]),
    "embedding": lambda x, i: F.embedding(i, x[:, 0]),
    "embedding_bag": lambda x, i: F.embedding_bag(i[None], x[:, 0]),
    "offsets": lambda x, i: F.embedding_bag(i * 0, x[:, 0], i),
    "repeat_interleave": lambda x, i: torch.repeat_interleave(i, output_size=4),
}


@pytest.mark.parametrize("compute", BAD_INDEXING.values(), ids=BAD_INDEXING)
def test_a_bad_index_raises_what_the_cpu_raises(compute):
    index = torch.tensor([0, 3])
    with pytest.raises((IndexError, RuntimeError)) as on_cpu:
        compute(CUBE, index)
    with pytest.raises(on_cpu.type):
        compute(CUBE.to("xla"), index.to("xla")).cpu()
    # The host does not look ahead through a sum of floats, so the program has to find this one.
    result = compute(CUBE.to("xla"), index.double()[:, None].to("xla").sum(1).long())
    with pytest.raises(on_cpu.type):
        result.cpu()


def test_embeddings_and_their_gradients():
    def compute(table, tokens, offsets):
        table = table.detach().requires_grad_()
        results = {"plain": F.embedding(tokens, table, padding_idx=1, scale_grad_by_freq=True)}
        for mode in ("sum", "mean", "max"):
            results[mode] = F.embedding_bag(tokens, table, offsets, mode=mode, padding_idx=1)
        return {
            name: (result, *torch.autograd.grad(result.square().sum(), table))
            for name, result in results.items()
        }

    tokens, offsets = torch.tensor([3, 0, 3, 1, 1, 2]), torch.tensor([0, 3, 3, 4])
    same_results(compute, CUBE[0].sin(), tokens, offsets)


def test_rearranging_keeps_channels_last():
    def compute(x):
        return {
            "cat": torch.cat([x, x.long()], 1),
            "stack": torch.stack([x, x], 1),
            "pad": F.pad(x, (1, -1, 0, 2), value=7),
            "roll": x.roll((1, -7), (1, 3)),
            "flip": x.flip(1, 2),
            "shuffle": F.pixel_shuffle(x, 2),
        }

    x = torch.arange(120.0).view(2, 4, 3, 5).contiguous(memory_format=torch.channels_last)
    same_results(compute, x, check_stride=True)
