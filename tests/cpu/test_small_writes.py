"""A small write into a large array is made in place, and held back after a failure."""

import pytest
import torch

import torch_xla
from tests.passes.stages import final, instructions
from tests.support import late, same_results

WRITES = {
    "row": lambda x, index, rows: x[7].copy_(rows[0]),
    "column": lambda x, index, rows: x[:128, 3].copy_(rows[0]),
    "one index": lambda x, index, rows: x.index_copy_(0, index[:1], rows[:1]),
    "two indices": lambda x, index, rows: x.index_copy_(0, index, rows),
    "sum": lambda x, index, rows: x.index_add_(0, index[:1], rows[:1]),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", WRITES)
def test_reads_before_and_after_see_their_own_values(name, dtype):
    def compute(x, index, rows):
        x = x.clone()
        torch_xla.sync()
        before = x[index]
        WRITES[name](x, index, rows + before)
        return before, x[index], x

    x, rows = (torch.randint(9, (count, 128)).to(dtype) for count in (1024, 2))
    same_results(compute, x, torch.tensor([7, 1023]), rows)


@pytest.mark.parametrize("name", WRITES)
def test_after_a_failure_nothing_is_written(name):
    x, rows, index = torch.zeros(1024, 128).to("xla"), torch.ones(2, 128).to("xla"), late([7, 9])
    with pytest.raises(IndexError):
        failed = rows[late([2])]
        WRITES[name](x, index, rows)
        failed.cpu()
    assert not x.cpu().any()


@pytest.mark.parametrize("name", ["row", "column", "one index"])
def test_the_kernel_makes_it(name):
    x, rows = torch.zeros(1024, 128).to("xla"), torch.ones(2, 128).to("xla")
    WRITES[name](x, torch.tensor([7, 9]).to("xla"), rows)
    assert instructions(final(x))["lazuli_paste"] == 1
