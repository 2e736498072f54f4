"""The corners of reductions, scans, sorting and searching, against the CPU."""

from math import inf, nan

import pytest
import torch
import torch.nn.functional as F

from tests.support import same_results

ROWS = torch.tensor(
    [
        [2, 1, 2, 0, 1, 2],
        [1, nan, 3, -nan, inf, 0],
        [-inf, -inf, -inf, -inf, -inf, -inf],
        [inf, -inf, 0, -0.0, inf, 5],
        [nan, nan, nan, nan, nan, 1],
    ]
)
ALONG_A_DIM = """sum nansum mean prod logsumexp any all count_nonzero amax amin max min argmax
    argmin median nanmedian cumsum cumprod cummax cummin logcumsumexp"""


def along(names, x, dim):
    return {name: getattr(torch, name)(x, dim) for name in names.split()}


def randn(*shape, dtype=None):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0), dtype=dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_nan_infinities_and_ties(dtype):
    same_results(lambda x: along(ALONG_A_DIM, x, 1), ROWS.to(dtype))


def test_a_scalar_counts_as_a_vector():
    same_results(lambda x: along(ALONG_A_DIM + " sort mode", x, -1), torch.tensor(2.5))


def test_nothing_reduces_to_the_identity():
    names = "sum nansum mean prod logsumexp any all count_nonzero cumsum cummax sort"
    same_results(
        lambda x: along(names, x, 1) | {"norm": x.norm(dim=1), "median": x.median()},
        torch.ones(2, 0),
    )


@pytest.mark.parametrize("name", ["amax", "max", "argmin", "median", "mode"])
def test_nothing_has_no_extreme(name):
    with pytest.raises(IndexError, match="non-zero size"):
        getattr(torch, name)(torch.ones(2, 0, device="xla"), 1)


def test_small_integers_are_summed_as_int64():
    x = torch.full((3, 200), 200, dtype=torch.uint8)
    same_results(lambda x: along("sum cumsum any", x, 1) | {"bool": (x > 0).sum()}, x)


@pytest.mark.parametrize(("dtype", "count"), [(torch.float32, 41), (torch.float64, 49)])
def test_an_average_of_equal_numbers_is_that_number(dtype, count):
    """Multiplying by the reciprocal of these counts gives less."""

    def compute(x):
        return {
            "accuracy": (x == x).to(dtype).mean(),
            "rows": x.mean(1),
            "loss": F.l1_loss(x[:1] + 1, x[:1]),
            "pool": F.avg_pool1d(x, count),
        }

    same_results(compute, torch.arange(30, dtype=dtype).repeat(count, 1).t(), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_millions_of_elements(dtype):
    def compute(x):
        columns = x.view(-1, 4)
        return {
            "sum": x.sum(),
            "mean": columns.mean(0),
            "var": x.var(),
            "std": columns.std(0),
            "norm": torch.linalg.vector_norm(x),
            "logsumexp": x.logsumexp(0),
            "cumsum": x.cumsum(0)[::100_000],
            "dot": x @ x,
            "argmax": x.argmax(),
        }

    x = (randn(4_000_000) + 100).to(dtype)
    got = compute(x.to("xla"))
    tolerance = 4 * torch.finfo(dtype).eps if dtype == torch.bfloat16 else 1e-5
    got = {name: result.cpu().double() for name, result in got.items()}
    exact = {name: result.double() for name, result in compute(x.double()).items()}
    torch.testing.assert_close(got, exact, rtol=tolerance, atol=0)


def test_equal_elements_have_no_variance():
    same_results(lambda x: along("var std", x, 1), torch.full((2, 1000), 0.1), rtol=0, atol=0)


def test_norms_of_every_order():
    def compute(x):
        return {p: torch.linalg.vector_norm(x, p, 1) for p in (0, 1, 2, 3, -1, 0.5, inf, -inf)}

    same_results(compute, ROWS)


def test_nan_of_either_sign_sorts_last():
    def compute(x):
        return {
            "up": x.sort(stable=True),
            "down": x.sort(stable=True, descending=True),
            "largest": x.topk(3).values,
            "smallest": x.topk(5, largest=False).values,
            "kth": x.kthvalue(5).values,
        }

    same_results(compute, ROWS)


def test_topk_of_a_vocabulary():
    same_results(lambda x: {"top": x.topk(50), "low": x.topk(3, 1, False)}, randn(2, 50_000))


def test_searching():
    def compute(sequence, x):
        many = torch.cat([sequence, torch.arange(10, 50, device=x.device)])
        return {
            "left": torch.searchsorted(sequence, x),
            "right": torch.bucketize(x, sequence, right=True),
            "nowhere": torch.searchsorted(sequence[:0], x),
            "among few": torch.isin(x, sequence),
            "among many": torch.isin(x, many),
            "histogram": x.histc(4, -1, 3),
        }

    same_results(compute, torch.tensor([-inf, 0, 1, 1, 3, nan]), ROWS)


def test_histc_takes_integers():
    counts = torch.tensor([0, 3, 3, 1, 7], dtype=torch.int32, device="xla").histc(4, 0, 3)
    torch.testing.assert_close(counts.cpu(), torch.tensor([1, 1, 0, 2], dtype=torch.int32))


def test_equal():
    x = ROWS.to("xla")
    assert torch.equal(x[0], x[0].long())
    assert not torch.equal(x[1], x[1])
    assert not torch.equal(x[0], x[:1])


def test_logcumsumexp_rounds_once_at_a_large_offset():
    x = torch.rand(4, 300) + 10000
    exact = x.double().logcumsumexp(1).float()
    got = x.to("xla").logcumsumexp(1).cpu()
    assert (got != exact).float().mean() < 0.01
