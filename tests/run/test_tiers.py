"""When the default tier compiles, and where it cuts. Each scenario needs a process of its own."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import torch_xla
import torch_xla.core.xla_model
from tests.support import compilations, executions, script_result
from torch_xla.experimental import eager_mode_context

SCENARIOS = """
    import json, random, torch, torch_xla
    import torch_xla.debug.metrics as met
    from tests.support import compilations, executions
    from torch import nn

    def trainer(device, width):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Conv2d(2, width, 1), nn.Tanh(), nn.MaxPool2d(2)).to(device)
        optimizer = torch.optim.Adam(model.parameters())

        def step(rows=8):
            optimizer.zero_grad()
            loss = model(torch.randn(rows, 2, 8, 8).to(device)).square().mean()
            loss.backward()
            optimizer.step()
            return loss.detach()

        return step

    def unmarked():
        def losses(device):
            step = trainer(device, 16)
            return [loss.item() for loss in [step(256) for _ in range(600)]]

        return [losses('xla'), losses('cpu')]

    def simulation():
        x, count = torch.zeros(8).to('xla'), torch.zeros(1).to('xla')
        for _ in range(100_000):
            x, count = x.cos() * 0.5, count + 1
        return count.item()

    def layers():
        x = torch.ones(2).to('xla')
        for weight in [torch.ones(2).to('xla') for _ in range(1500)]:
            x = (x * weight).tanh()
        return met.counter_value('InterpretedGraph')

    def marked(lengths, width):
        step = trainer('xla', width)
        first_launch = None
        for number, rows in enumerate(lengths):
            step(rows)
            torch_xla.sync()
            if first_launch is None and met.counter_value('ExecuteComputation'):
                first_launch = number
        return first_launch

    def reads():
        x = torch.ones(4).to('xla')
        return sum(x.sum().item() for _ in range(500))

    def decoding():
        def tokens(device):
            torch.manual_seed(0)
            layers = [nn.Sequential(nn.Linear(64, 64), nn.LayerNorm(64)) for _ in range(40)]
            model = nn.Sequential(nn.Embedding(64, 64), *layers).requires_grad_(False).to(device)
            ids = torch.tensor([5]).to(device)
            for step in range(3000):
                last = ids[-1:].clone() + 64 * (step == 500)
                scores = model(last.expand(4, 8, 8))[0, 0, :1]
                ids = torch.cat([ids, (scores.argmax(1) + step) % 64])
                yield ids[-1].item()

        def until_it_fails(device):
            found = []
            try:
                found.extend(tokens(device))
            except IndexError:
                return found

        return [until_it_fails('xla'), until_it_fails('cpu')]

    results = {}
    for name, scenario in [
        ('unmarked', unmarked), ('simulation', simulation), ('layers', layers), ('reads', reads),
        ('decoding', decoding),
        ('short', lambda: marked([8] * 100, 13)),
        ('steady', lambda: marked([8] * 1500, 10)),
        ('heavy', lambda: marked([512] * 150, 16)),
        ('fresh', lambda: marked(range(2, 60), 11)),
        ('returning', lambda: marked(random.Random(0).choices(range(513, 518), k=400), 16)),
    ]:
        value = scenario()
        torch_xla._XLAC._wait(0)
        results[name] = dict(value=value, compilations=compilations(), launches=executions())
        met.clear_all()
    print(json.dumps(results))
"""


@pytest.fixture(scope="module")
def scenarios(tmp_path_factory):
    return script_result(SCENARIOS, tmp_path_factory.mktemp("tiers"), OMP_NUM_THREADS="1")


@pytest.mark.cpu_plugin
def test_steps_are_found_without_sync(scenarios):
    got, want = scenarios["unmarked"]["value"]
    assert got == pytest.approx(want, rel=1e-2, abs=1e-4)
    assert scenarios["unmarked"]["compilations"] == 1
    assert scenarios["unmarked"]["launches"] >= 10


@pytest.mark.cpu_plugin
def test_a_loop_of_few_ops_is_cut_many_turns_at_a_time(scenarios):
    assert scenarios["simulation"]["value"] == 100_000
    assert scenarios["simulation"]["compilations"] == 1
    assert 100 < scenarios["simulation"]["launches"] < 3000


@pytest.mark.cpu_plugin
def test_layers_are_not_taken_for_steps(scenarios):
    assert scenarios["layers"]["value"] is None


@pytest.mark.cpu_plugin
def test_tiny_graphs_are_never_compiled(scenarios):
    assert scenarios["reads"] == {"value": 2000, "compilations": 0, "launches": 0}


@pytest.mark.cpu_plugin
def test_a_compilation_is_earned_by_what_it_gains(scenarios):
    counts = [scenarios[name]["compilations"] for name in ("short", "steady", "heavy")]
    assert counts == [0, 1, 1]
    assert 10 * scenarios["heavy"]["value"] < scenarios["steady"]["value"]


@pytest.mark.cpu_plugin
def test_the_switch_does_not_depend_on_the_cache(tmp_path):
    source = """
        import json, torch, torch_xla
        import torch_xla.debug.metrics as met
        x, first_launch = torch.rand(8, 8, 64, 64).to("xla"), 0
        while not met.counter_value("ExecuteComputation"):
            x = (x.softmax(-1) + x.mean(1, keepdim=True)).tanh()
            torch_xla.sync()
            first_launch += 1
        print(json.dumps([first_launch, met.counter_value("UncachedCompile")]))
    """
    cold, warm = (script_result(source, tmp_path) for _ in range(2))
    assert cold[0] == warm[0] > 3 and (cold[1], warm[1]) == (1, None)


@pytest.mark.cpu_plugin
def test_varying_lengths_start_no_storm(scenarios):
    assert scenarios["fresh"]["compilations"] == 0
    assert scenarios["returning"]["compilations"] <= 2


@pytest.mark.cpu_plugin
def test_a_model_between_ops_that_grow_is_compiled_once(scenarios):
    got, want = scenarios["decoding"]["value"]
    assert got == want and len(want) == 500
    assert scenarios["decoding"]["compilations"] == 1
    assert scenarios["decoding"]["launches"] >= 10


def test_eager_mode_runs_each_op_but_not_inside_compile():
    x = torch.ones(3).to("xla")
    with eager_mode_context(True):
        x.cos().sin()
        torch_xla.compile(lambda: x.cos().sin().exp())()
    torch_xla.sync(wait=True)
    assert executions() == 3


def test_full_graph_refuses_a_read_and_loses_nothing():
    x = torch.ones(3).to("xla")
    with pytest.raises(RuntimeError, match="full_graph"), torch_xla.compile(full_graph=True):
        y = x + 1
        y.sum().item()
    assert y.tolist() == [2, 2, 2]


def test_closures_after_a_full_graph_may_compute_and_read():
    seen = []
    with torch_xla.compile(full_graph=True):
        y = torch.ones(3).to("xla") + 1
        torch_xla.core.xla_model.add_step_closure(lambda: seen.append(y.sum().item()))
    assert seen == [6]


def test_max_different_graphs():
    double = torch_xla.compile(lambda x: x * 2 - 7, max_different_graphs=2)
    for size in (1, 2, 1, 2):
        double(torch.ones(size).to("xla"))
    assert compilations() == 2
    with pytest.raises(RuntimeError, match="max_different_graphs=2"):
        double(torch.ones(3).to("xla"))


def test_an_unknown_compiler_flag_is_an_error_that_costs_no_tensor():
    x = torch.ones(2).to("xla") + 1
    torch_xla.set_custom_compile_options({"xla_no_such_flag": True})
    try:
        with pytest.raises(RuntimeError, match="xla_no_such_flag"):
            x.cpu()
    finally:
        torch_xla.set_custom_compile_options({})
    assert x.tolist() == [2, 2]


def test_compile_options_hold_for_their_block_and_thread_only():
    def is_refused():
        try:
            (torch.ones(2).to("xla") + 1).cpu()
        except RuntimeError as error:
            return "xla_no_such_flag" in str(error)
        return False

    unknown = torch_xla.compile(custom_compile_options={"xla_no_such_flag": True})
    with torch_xla.compile(custom_compile_options={"xla_cpu_enable_fast_min_max": False}):
        with unknown, ThreadPoolExecutor(1) as pool:
            assert is_refused() and not pool.submit(is_refused).result()
            with torch_xla.compile():
                assert is_refused()
            assert is_refused()
        assert not is_refused()
    with pytest.raises(ZeroDivisionError), unknown:
        raise ZeroDivisionError
    assert not is_refused()
    with pytest.raises(RuntimeError, match="xla_no_such_flag"), unknown:
        kept = torch.ones(2).to("xla") * 3
    assert not is_refused() and kept.tolist() == [3, 3]


@pytest.mark.cpu_plugin
@pytest.mark.parametrize("tier", ["interpreted", "compiled"])
def test_empty_results_that_the_cpu_misshapes(tier, tmp_path):
    source = """
        import json, torch, torch_xla
        ones = lambda *shape: torch.ones(shape, device="xla")
        results = [
            torch.pixel_unshuffle(ones(0, 1, 6, 6), 3),
            torch.addmv(ones(1), ones(0, 4), ones(4)),
        ]
        print(json.dumps([x.cpu().shape for x in results]))
    """
    assert script_result(source, tmp_path, XLA_TIER=tier) == [[0, 9, 2, 2], [0]]
