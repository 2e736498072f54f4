"""Errors that show only when the program runs. Each test runs in both tiers."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.debug.metrics as met
from tests.support import executions, late, run_script

GOOD, BAD = torch.tensor([0, 3, 3, 8]), torch.tensor([0, 3, 12, 8])


def in_thread(function):
    """On a new thread, which may get the system's identity of the one before."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def trainer(device):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(10, 8), nn.Tanh(), nn.Linear(8, 1)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)

    def step(ids, then=torch_xla.sync):
        optimizer.zero_grad()
        loss = (model(late(ids, device) + 1) - 1).square().mean()
        loss.backward()
        optimizer.step()
        then()
        return loss.detach()

    return step


def test_a_bad_index_raises_at_the_read_and_names_the_op():
    table = torch.arange(10.0).to("xla")
    before = table.sum()
    picked = table[late(BAD)]
    follows, unrelated = picked.sum() + before, table * 2
    with pytest.raises(IndexError, match=r"(?s)index 12 .*aten::index"):
        follows.item()
    for spoilt in (picked, follows, picked):
        with pytest.raises(IndexError):
            (spoilt * 2).cpu()
    assert (before.item(), unrelated[3].item()) == (45, 6)


def test_an_error_is_raised_even_if_nobody_reads_the_result():
    torch.ones(2, dtype=torch.int64).to("xla") // late([1, 0])
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        torch_xla.sync(wait=True)
    torch_xla.sync(wait=True)


def test_the_error_of_a_host_call_keeps_its_type():
    with pytest.raises(torch.linalg.LinAlgError):
        torch.linalg.inv(torch.zeros(2, 2).to("xla") * 2).cpu()


def test_a_failed_step_leaves_the_last_good_state():
    step, reference = trainer("xla"), trainer("cpu")
    for _ in range(3):
        step(GOOD), reference(GOOD)
    with pytest.raises(IndexError):
        step(BAD)
    for _ in range(3):
        assert step(GOOD).item() == pytest.approx(reference(GOOD).item(), rel=1e-5)


def test_writes_before_the_failed_op_stay_and_later_ones_are_undone():
    count = torch.zeros(1).to("xla")
    count += 1
    count[late(BAD)]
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
        x[start : start + 2].index_fill_(0, late([index]), -1)
        with pytest.raises(IndexError):
            torch_xla.sync(wait=True)
        assert x.tolist() == list(range(12))


def test_overwriting_heals_a_spoilt_tensor():
    picked = torch.ones(3).to("xla")[late(BAD)]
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
    table, bad = torch.ones(3).to("xla"), late([7])
    with pytest.raises(IndexError):
        table[bad]
        table[bad + 1]
        torch_xla.sync()
    bad = late([7])
    with pytest.raises(IndexError, match="index 7"):
        [table[bad], table[bad + 1]][1].cpu()
    torch_xla.sync(wait=True)
    assert table.tolist() == [1, 1, 1]


def test_a_failure_that_another_thread_has_met_stops_later_writes():
    table, kept = torch.ones(3).to("xla"), torch.zeros(2).to("xla")
    with pytest.raises(IndexError), ThreadPoolExecutor(1) as pool:
        table[late([7])]
        later = table * 2
        assert pool.submit(later.tolist).result() == [2, 2, 2]
        kept += 1
        torch_xla.sync(wait=True)
    assert kept.tolist() == [0, 0]


LOOKUPS = {
    "embedding": lambda x, i: F.embedding(i, x),
    "embedding_bag": lambda x, i: F.embedding_bag(i, x, i.new_tensor([0, 2])),
    "offsets": lambda x, i: F.embedding_bag(i % 4, x, i[::2]),
    "max_norm": lambda x, i: F.embedding(i, x, max_norm=100.0),
    "index": lambda x, i: x[:, i.view(2, 2).t()],
    "negative": lambda x, i: x[-i - 1],
    "int32": lambda x, i: x[i.int()],
    "host index": lambda x, i: x[i.cpu()],
    "index_put_": lambda x, i: x.index_put_((i[2:3],), x[0] + 1),
    "index_add_": lambda x, i: x.index_add_(1, i[2:3], x[:, :1].clone()),
    "index_select": lambda x, i: x.index_select(0, i),
    "gather": lambda x, i: x.gather(1, i.expand(4, 4)),
    "scatter": lambda x, i: x.scatter(0, i[None], 1.0),
    "take": lambda x, i: x.take(i * 4),
    "cross_entropy": lambda x, i: F.cross_entropy(x, F.pad(i, (0, 1), value=-100)[1:]),
    "multi_margin_loss": lambda x, i: F.multi_margin_loss(x, i),
    "arange": lambda x, i: x[torch.arange(4, device=x.device) * (i > 0) + i // 5 * 9],
    "rounded": lambda x, i: x[(i * 1.1).long()],
    "division": lambda x, i: i // (i - 7),
    "one_hot": lambda x, i: F.one_hot(i, 4),
}


@pytest.mark.parametrize("look_up", LOOKUPS.values(), ids=LOOKUPS)
def test_indices_from_the_host_are_checked_at_their_line(look_up):
    table, rows = torch.rand(4, 4), torch.tensor([[0, 3, 1, 2], [0, 3, 7, 2]])
    with pytest.raises((IndexError, RuntimeError)) as on_cpu:
        look_up(table.clone(), rows[1])
    x, there = table.to("xla") * 1, rows.to("xla")
    with pytest.raises(on_cpu.type) as on_xla:
        look_up(x, there[1])
    assert executions() == 0
    if look_up is not LOOKUPS["one_hot"]:  # which PyTorch checks otherwise on accelerators
        assert str(on_xla.value) == str(on_cpu.value)
    result = look_up(x, there[0])
    torch_xla.sync()
    assert not met.counter_value("AwaitedStep")
    torch.testing.assert_close(result.cpu(), look_up(table, rows[0]))


def test_only_a_step_that_may_fail_is_waited_for():
    table, position = torch.rand(8, 8).to("xla"), torch.zeros(1, dtype=torch.int64).to("xla")
    for _ in range(4):
        position += 1
        table[position], table[(table @ table).argmax(1)], table.gather(1, table.topk(2)[1])
        table[torch.randint(8, (3,), device="xla")]
        torch_xla.sync()
    assert not met.counter_value("AwaitedStep")
    table[late([1])]
    torch_xla.sync()
    assert (met.counter_value("AwaitedStep") or 0) == (os.environ["XLA_TIER"] == "compiled")


@pytest.mark.parametrize("ending", ["sync", "read", "nothing", "closure"])
def test_skipping_bad_batches_trains_as_on_the_cpu(ending):
    def train(device):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Embedding(10, 8), nn.Linear(8, 1)).to(device)
        optimizer, skipped = torch.optim.Adam(model.parameters(), lr=0.1), []

        def backward(ids):
            loss = model(late(ids, device)).square().mean()
            loss.backward()
            return loss

        for number, ids in enumerate([BAD, GOOD, GOOD, BAD, GOOD, BAD, BAD, GOOD]):
            try:
                if ending == "closure":
                    optimizer.step(lambda ids=ids: backward(ids))
                else:
                    loss = backward(ids)
                    if ending == "read":
                        loss.item()
                    optimizer.step()
                optimizer.zero_grad()
                if ending == "sync":
                    torch_xla.sync()
            except IndexError:
                skipped.append(number)
        state = optimizer.state_dict()["state"][0]
        return skipped, state["step"], state["exp_avg"].cpu(), model[0].weight.detach().cpu()

    torch.testing.assert_close(train("xla"), train("cpu"), rtol=1e-3, atol=1e-5)


def test_the_closures_of_a_failed_step_do_not_run():
    table, seen = torch.arange(3).to("xla"), []
    xm.add_step_closure(seen.append, ("before",))
    xm.add_step_closure(lambda x: seen.append(x.item()), (table[late([7])],))
    with pytest.raises(IndexError):
        torch_xla.sync()
    torch_xla.sync()
    assert seen == ["before"]


def test_a_step_without_memory_raises_at_its_own_sync():
    row = torch.rand(2**23).to("xla")
    table = row[:, None] * row
    with pytest.raises(RuntimeError, match=r"(?i)memory|alloc"):
        torch_xla.sync()
    del table


def test_a_new_thread_inherits_no_error():
    table = torch.arange(5.0).to("xla")
    picked = in_thread(lambda: table[late([7])])
    assert [in_thread(lambda: (table * 2).sum().item()) for _ in range(3)] == [20] * 3
    with pytest.raises(IndexError):
        picked.cpu()


def test_an_error_that_was_raised_elsewhere_spares_the_next_task_of_a_pool():
    table = torch.arange(5.0).to("xla")
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(IndexError):
            pool.submit(lambda: table[late([7])]).result().cpu()
        assert pool.submit(lambda: (table * 2).sum().item()).result() == 20


@pytest.mark.parametrize("order", ["Fab", "Fba", "bFa", "Fbab", "Fbaba"])
@pytest.mark.parametrize("reader", [0, 1])
def test_a_failure_undoes_the_writes_of_its_own_thread_only(order, reader):
    """One thread fails (F) and adds 1 (a), another adds 10 (b)."""
    total, table = torch.zeros(64).to("xla"), torch.ones(3).to("xla")
    with ThreadPoolExecutor(1) as failing, ThreadPoolExecutor(1) as other:
        for letter in order:
            if letter == "F":
                failing.submit(lambda: table[late([7])]).result()
            else:
                pool, amount = (failing, 1) if letter == "a" else (other, 10)
                pool.submit(total.add_, amount).result()
        if reader:
            assert other.submit(total.tolist).result()[0] == 10 * order.count("b")
        with pytest.raises(IndexError):
            failing.submit(torch_xla.sync).result()
    assert total.tolist() == [10 * order.count("b")] * 64


@pytest.mark.cpu_plugin
@pytest.mark.skipif(os.environ["XLA_TIER"] == "interpreted", reason="this is that run")
def test_all_of_these_in_the_interpreter(tmp_path):
    source = (
        f"import sys, pytest; sys.exit(pytest.main(['-q', '-p', 'no:cacheprovider', {__file__!r}]))"
    )
    run_script(source, tmp_path, XLA_TIER="interpreted")
