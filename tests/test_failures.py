"""Errors that show only when the program runs. Each test runs in both tiers."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

import torch_xla
from tests.support import run_script

GOOD, BAD = torch.tensor([0, 3, 3, 8]), torch.tensor([0, 3, 12, 8])


def trainer(device):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(10, 8), nn.Tanh(), nn.Linear(8, 1)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)

    def step(ids, then=torch_xla.sync):
        optimizer.zero_grad()
        loss = (model(ids.to(device) + 1) - 1).square().mean()
        loss.backward()
        optimizer.step()
        then()
        return loss.detach()

    return step


def test_a_bad_index_raises_at_the_read_and_names_the_op():
    table = torch.arange(10.0).to("xla")
    before = table.sum()
    picked = table[BAD.to("xla")]
    follows, unrelated = picked.sum() + before, table * 2
    with pytest.raises(IndexError, match=r"(?s)index 12 .*aten::index"):
        follows.item()
    for spoilt in (picked, follows, picked):
        with pytest.raises(IndexError):
            (spoilt * 2).cpu()
    assert (before.item(), unrelated[3].item()) == (45, 6)


def test_an_error_is_raised_even_if_nobody_reads_the_result():
    torch.ones(2, dtype=torch.int64).to("xla") // torch.tensor([1, 0]).to("xla")
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        torch_xla.sync(wait=True)
    torch_xla.sync(wait=True)


def test_the_error_of_a_host_call_keeps_its_type():
    with pytest.raises(torch.linalg.LinAlgError):
        torch.linalg.inv(torch.zeros(2, 2).to("xla") * 2).cpu()


@pytest.mark.parametrize("steps_until_noticed", [0, 1])
def test_a_failed_step_leaves_the_last_good_state(steps_until_noticed):
    step, reference = trainer("xla"), trainer("cpu")
    for _ in range(3):
        step(GOOD), reference(GOOD)
    with pytest.raises(IndexError):
        step(BAD)
        for _ in range(steps_until_noticed):
            step(GOOD)
        torch_xla.sync(wait=True)
    for _ in range(3):
        assert step(GOOD).item() == pytest.approx(reference(GOOD).item(), rel=1e-5)


def test_writes_before_the_failed_op_stay_and_later_ones_are_undone():
    count = torch.zeros(1).to("xla")
    count += 1
    count[BAD.to("xla")]
    count += 10
    seen_too_early = count * 1
    with pytest.raises(IndexError):
        count.item()
    assert count.item() == 1
    with pytest.raises(IndexError):
        seen_too_early.item()


@pytest.mark.parametrize("index", [3, -4])
def test_one_bad_index_into_a_moving_window_writes_nothing(index):
    x = torch.arange(12.0).to("xla")
    for start in (4, 6, 8):
        x[start : start + 2].index_fill_(0, torch.tensor([index]).to("xla"), -1)
        with pytest.raises(IndexError):
            torch_xla.sync(wait=True)
        assert x.tolist() == list(range(12))


def test_overwriting_heals_a_spoilt_tensor():
    picked = torch.ones(3).to("xla")[BAD.to("xla")]
    with pytest.raises(IndexError):
        picked.cpu()
    assert picked.fill_(2).tolist() == [2] * 4


def test_an_impossible_allocation_spares_earlier_tensors():
    row, updated = torch.rand(2**23).to("xla"), torch.ones(2).to("xla")
    updated += 1
    table = row[:, None] * row
    with pytest.raises(RuntimeError, match=r"(?i)memory|alloc"):
        table[5, 7].item()
    assert updated.tolist() == [2, 2]


def test_a_program_without_memory_gives_back_what_it_was_to_update():
    row, updated = torch.rand(2**23).to("xla"), torch.zeros(2).to("xla")
    for count in range(1, 200):  # the plugin gives them back a moment after it tells
        updated += 1
        table = row[:, None] * row
        with pytest.raises(RuntimeError, match="can't allocate memory"):
            torch_xla.sync(wait=True)
        del table
        assert (updated + 0).tolist() == [count] * 2
        updated *= 1
        torch_xla.sync(wait=True)


def test_one_threads_failure_leaves_the_others_alone():
    steps = [trainer("xla") for _ in range(3)]
    reference = trainer("cpu")

    def train(number):
        losses = []
        for turn in range(8):
            losses.append(steps[number](GOOD).item())
            if number == 0 and turn == 3:
                with pytest.raises(IndexError):
                    steps[number](BAD).item()
        return losses

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(train, range(3)))
    assert results == [
        pytest.approx(want, rel=1e-4) for want in [[reference(GOOD).item() for _ in range(8)]] * 3
    ]


def test_two_bad_ops_raise_once():
    table, bad = torch.ones(3).to("xla"), torch.tensor([7]).to("xla")
    with pytest.raises(IndexError):
        table[bad]
        torch_xla.sync()
        table[bad + 1]
        torch_xla.sync(wait=True)
    with pytest.raises(IndexError, match="index 7"):
        [table[bad], table[bad + 1]][1].cpu()
    torch_xla.sync(wait=True)
    assert table.tolist() == [1, 1, 1]


def test_a_failure_that_another_thread_has_met_stops_later_writes():
    table, kept = torch.ones(3).to("xla"), torch.zeros(2).to("xla")
    with pytest.raises(IndexError), ThreadPoolExecutor(1) as pool:
        table[torch.tensor([7]).to("xla")]
        torch_xla.sync()
        pool.submit(torch_xla.sync, wait=True).result()
        kept += 1
        torch_xla.sync(wait=True)
    assert kept.tolist() == [0, 0]


@pytest.mark.skipif(os.environ["XLA_TIER"] == "interpreted", reason="this is that run")
def test_all_of_these_in_the_interpreter(tmp_path):
    source = (
        f"import sys, pytest; sys.exit(pytest.main(['-q', '-p', 'no:cacheprovider', {__file__!r}]))"
    )
    run_script(source, tmp_path, XLA_TIER="interpreted")
