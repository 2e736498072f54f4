"""The first tier runs a graph while it is being recorded, and nothing but the speed shows that."""

import textwrap

import pytest

from tests.support import run_script, script_result

pytestmark = pytest.mark.cpu_plugin

PRELUDE = """
import json, warnings
import pytest, torch, torch.nn.functional as F
import torch_xla, torch_xla.debug.metrics as met
from tests.support import executions, late

torch.set_num_threads(2)
torch.manual_seed(0)
weight = torch.randn(256, 256) / 16

def layers(x, count=30):
    matrix = weight.to(x.device)
    for _ in range(count):
        x = (x @ matrix).tanh().add_(x)
    return x

def overlapped():
    return met.counter_value("OverlappedOps") or 0

def learn(request):
    for rows in range(40, 48):
        request(torch.ones(rows, 256).to("xla"))
    assert overlapped() > 0
    met.clear_counters()
"""


@pytest.fixture
def run(tmp_path):
    return lambda source, **options: run_script(
        PRELUDE + textwrap.dedent(source), tmp_path, **options
    )


def test_the_bits_are_those_of_a_graph_that_waited(run):
    run("""
        x = torch.randn(24, 256)
        results = [layers(x.to("xla")).cpu() for _ in range(12)]
        assert overlapped() > 500
        assert all(torch.equal(each, results[0]) for each in results)
        torch.testing.assert_close(results[0], layers(x), rtol=1e-2, atol=1e-2)
    """)


def test_training_on_batches_of_all_sizes(run):
    run("""
        def train(device):
            torch.manual_seed(0)
            blocks = [torch.nn.TransformerEncoderLayer(128, 4, 512, 0) for _ in range(2)]
            model = torch.nn.Sequential(torch.nn.Embedding(50, 128), *blocks).to(device)
            optimizer, losses = torch.optim.SGD(model.parameters(), 0.01, 0.9), []
            for length in range(20, 36):
                tokens = torch.randint(50, (length, 4)).to(device)
                optimizer.zero_grad()
                loss = F.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
                loss.backward()
                optimizer.step()
                losses.append(loss.item())
            return losses

        assert train("xla") == pytest.approx(train("cpu"), rel=1e-4)
        assert overlapped() > 1000
    """)


@pytest.mark.parametrize(
    ("fault", "error"),
    [("F.embedding(late([999]), x)", "IndexError"), ("x.new_ones(1 << 46) * 2", "RuntimeError")],
)
def test_a_failure_keeps_the_writes_before_it_and_undoes_the_later(run, fault, error):
    run(f"""
        before, after = torch.zeros(4).to("xla"), torch.zeros(4).to("xla")

        def request(x, fails=False):
            x = layers(x, 15)
            before.add_(1)
            lost = {fault} if fails else x
            after.add_(1)
            layers(x, 15).cpu()
            return lost

        learn(request)
        with pytest.raises({error}):
            request(torch.ones(50, 256).to("xla"), fails=True)
        assert overlapped() > 60
        assert (before.tolist(), after.tolist()) == ([9] * 4, [8] * 4)
        request(torch.ones(51, 256).to("xla"))
        assert (before.tolist(), after.tolist()) == ([10] * 4, [9] * 4)
    """)


def test_indices_from_the_backlog_are_checked_at_their_line(run):
    run("""
        def request(x, shift=0):
            rows = x.sum(1).long() // 256 + shift
            x = layers(x)
            if shift:
                with pytest.raises(IndexError):
                    x[rows]
                return x.cpu()
            return x[rows].cpu()

        learn(request)
        assert request(torch.ones(50, 256).to("xla"), shift=49).isfinite().all()
        assert overlapped() > 60
    """)


def test_a_value_that_is_still_held_is_not_overwritten(run):
    run("""
        def request(x):
            kept = []
            for _ in range(30):
                kept.append(x.clone())
                x.add_((x @ weight.to("xla")).sign().abs())
            return torch.stack(kept).cpu()

        learn(request)
        kept = request(torch.ones(50, 256).to("xla"))
        assert overlapped() > 60
        assert kept[:, 0, 0].tolist() == list(range(1, 31))
    """)


def test_other_threads_can_read_what_has_a_head_start(run):
    run("""
        from concurrent.futures import ThreadPoolExecutor

        learn(lambda x: layers(x).cpu())
        x = torch.randn(50, 256)
        half = layers(x.to("xla"), 12)
        assert overlapped() > 0
        with ThreadPoolExecutor(1) as pool:
            other = pool.submit(lambda: (half * 2).cpu())
            whole = layers(half, 3).cpu()
        torch.testing.assert_close(other.result(), 2 * layers(x, 12), rtol=1e-3, atol=1e-3)
        torch.testing.assert_close(whole, layers(x, 15), rtol=1e-3, atol=1e-3)
    """)


def test_a_loop_that_is_never_read_is_still_cut(run):
    run("""
        learn(lambda x: layers(x).cpu())
        layers(torch.ones(4, 256).to("xla"), 3000)
        assert overlapped() > 0 and met.counter_value("InterpretedGraph") > 10
    """)


def test_graphs_stay_whole_once_they_are_looked_at(run):
    run("""
        def products():
            result = layers(torch.ones(50, 256).to("xla"))
            count = torch_xla._XLAC._get_xla_tensors_text([result]).count("aten::mm")
            result.cpu()
            return count

        learn(lambda x: layers(x).cpu())
        with pytest.warns(UserWarning, match="has already run"):
            assert products() < 30
        assert products() == 30
    """)


def test_an_exit_with_work_in_the_backlog(run):
    done = run("""
        learn(lambda x: layers(x).cpu())
        kept = layers(torch.ones(3000, 256).to("xla"))
        print(overlapped() > 0)
    """)
    assert (done.stdout, done.stderr) == ("True\n", "")


def test_a_compilation_is_earned_meanwhile_and_at_the_same_run_each_time(tmp_path):
    source = PRELUDE + textwrap.dedent("""
        x, runs = torch.randn(8, 8, 32, 32).to("xla"), 0
        while executions() == 0 and runs < 2000:
            y = x
            for step in range(20):
                y = (y + x).roll(step, -1).relu()
            y.sum().item()
            runs += 1
        print(json.dumps([runs, overlapped()]))
    """)
    runs, overlapped = script_result(source, tmp_path)
    assert runs < 2000
    assert overlapped > 30 * runs
    assert script_result(source, tmp_path) == [runs, overlapped]
