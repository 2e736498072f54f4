"""Start-up, settings, debug output, forks, Ctrl-C and exit."""

import re
from pathlib import Path

import pytest

from tests.support import ROOT, run_script, script_result
from torch_xla import _XLAC


def test_start_up_is_silent_and_lazy_even_after_a_cpu_backward(tmp_path):
    source = """
        import torch
        torch.ones(2, requires_grad=True).sum().backward()
        import torch_xla
        torch.manual_seed(1)
        assert torch_xla.runtime.device_type() == 'CPU' and not torch_xla._XLAC._started()
        x = torch.ones(2).to('xla').requires_grad_()
        (x * 3).sum().backward()
        print(x.grad.tolist())
    """
    done = run_script(source, tmp_path, XLA_TIER=" Compiled", PJRT_DEVICE="cpu ", XLA_IR_DEBUG="")
    assert (done.stdout, done.stderr) == ("[3.0, 3.0]\n", "")


def test_a_setting_that_makes_no_sense_is_named_and_can_be_corrected(tmp_path):
    source = """
        import json, os, torch, torch_xla
        messages = []
        for name, value in json.loads(os.environ['TYPOS']).items():
            os.environ[name] = value
            try:
                torch.ones(1).to('xla')
            except (RuntimeError, ValueError) as error:
                messages.append(name in str(error) and value.lower() in str(error).lower())
            del os.environ[name]
        print(json.dumps([*messages, (torch.ones(1).to('xla') + 1).item()]))
    """
    typos = """{"XLA_TIER": "fast", "XLA_IR_DEBUG": "maybe", "PT_XLA_DEBUG_LEVEL": "-1",
                "CPU_NUM_DEVICES": "99999999999999999999", "PJRT_DEVICE": "abacus",
                "XLA_USE_SPMD": "all", "XLA_CPU_KERNELS": "sse"}"""
    assert script_result(source, tmp_path, TYPOS=typos) == [True] * 7 + [2]


def test_the_manual_lists_each_setting():
    sources = [*ROOT.glob("src/**/*.cpp"), *ROOT.glob("torch_xla/**/*.py")]
    read = {name for path in sources for name in re.findall(r'setting\("(\w+)"', path.read_text())}
    listed = re.findall(r"`\$?([A-Z_0-9]+)", (ROOT / "docs/settings.md").read_text())
    assert "XLA_TIER" in read
    assert read - set(listed) == {"HOME"}


@pytest.fixture(scope="module")
def debugged(tmp_path_factory):
    folder = tmp_path_factory.mktemp('odd "name\\')
    (folder / "flags").write_text("--xla_dump_to=dumps")
    source = """
        import torch, torch_xla
        for rows in (4, 4, 5):
            x = torch.ones(rows, 8).to('xla').tanh()
            torch_xla.sync(wait=True)
    """
    done = run_script(
        source,
        folder,
        XLA_TIER="compiled",
        XLA_FLAGS="flags",
        XLA_HLO_DEBUG="true",
        PT_XLA_DEBUG_LEVEL="1",
        XLA_SAVE_TENSORS_FILE="graphs.txt",
        XLA_METRICS_FILE="metrics.txt",
        TF_CPP_VMODULE="other=1,tensor=5",
    )
    return folder, done.stderr


def test_a_recompilation_names_both_shapes_and_the_line(debugged):
    log = debugged[1]
    assert re.search(r"before: aten::tanh\(f32\[4,8\]\) in .*program.py:4", log)
    assert re.search(r"now: +aten::tanh\(f32\[5,8\]\) in .*program.py:4", log)
    assert "A shape changed" in log
    assert log.count("the program called sync()") == 2


def test_the_log_has_a_line_for_each_compilation_and_launch(debugged):
    lines = re.findall(r"\d\d:\d\d\.\d{6}: I tensor\] (\w+ing) .* hash (\w{32})", debugged[1])
    assert [verb[0] for verb, _ in lines] == list("CEECE")
    assert len({graph for _, graph in lines}) == 2


def test_graphs_and_metrics_are_appended_to_their_files(debugged):
    graphs = (debugged[0] / "graphs.txt").read_text()
    assert len(re.findall(r"aten::tanh.*location=.*program.py:4", graphs)) == 3
    report = (debugged[0] / "metrics.txt").read_text().split("[MetricsData; step=3]")[1]
    assert "Metric: CompileTime\n  TotalSamples: 2" in report


def test_xla_flags_may_name_a_file(debugged):
    assert any((debugged[0] / "dumps").iterdir())


def test_a_forked_child_is_refused_but_may_free_tensors(tmp_path):
    source = """
        import json, os, torch, torch_xla
        x = torch.ones(2).to('xla') + 1
        torch_xla.sync(wait=True)
        if os.fork() == 0:
            del x
            try:
                torch.ones(2).to('xla')
            except RuntimeError as error:
                os._exit(7 if 'fork' in str(error) else 1)
            os._exit(2)
        print(json.dumps([os.waitstatus_to_exitcode(os.wait()[1]), x.tolist()]))
    """
    assert script_result(source, tmp_path, XLA_TIER="compiled") == [7, [2, 2]]


def test_ctrl_c_leaves_a_compilation_behind_and_the_device_usable(tmp_path):
    source = """
        import os, random, signal, threading, torch, torch_xla
        import torch_xla.debug.metrics as met
        signal.signal(signal.SIGINT, signal.default_int_handler)
        x = torch.eye(8).to('xla')
        for rows in random.Random(0).choices(range(2, 40), k=1500):
            x = (x.repeat(5, 1)[:rows].softmax(1).sum(0) / rows + x).tanh()
        (reader, writer), stderr = os.pipe(), os.dup(2)

        def press_ctrl_c_at_the_first_line():
            line = os.read(reader, 200)
            os.dup2(stderr, 2)
            os.write(2, line)
            os.kill(os.getpid(), signal.SIGINT)

        os.dup2(writer, 2)
        threading.Thread(target=press_ctrl_c_at_the_first_line, daemon=True).start()
        try:
            x.cpu()
        except KeyboardInterrupt:
            del x
            print(met.metric_data('CompileTime'), (torch.ones(1).to('xla') + 1).item())
    """
    done = run_script(source, tmp_path, XLA_TIER="compiled")
    assert done.stdout == "None 2.0\n"
    assert re.search(r"compiling a graph of \d+ ops, \d+ s so far\n", done.stderr)


ENDLESS = """
    import json, os, resource, signal, threading, time, torch, torch_xla
    from torch_xla.experimental.fori_loop import while_loop
    from torch_xla.experimental.scan import scan
    signal.signal(signal.SIGINT, signal.default_int_handler)
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
    torch.set_grad_enabled(False)

    def press_ctrl_c():
        start = time.process_time()  # which, unlike the clock, shows that the loop has begun
        while time.process_time() < start + 0.3:
            time.sleep(0.02)
        os.kill(os.getpid(), signal.SIGINT)

    def small(x):
        return while_loop(lambda v: v > 0, lambda v: (v * v,), (x,))[0]

    def large(x):
        return while_loop(lambda v: v[0, 0] > 0, lambda v: (v @ v,), (x * torch.eye(64).to(x),))[0]

    def nested(x):
        return scan(lambda carry, row: (small(carry * row), None), x, x.expand(2))[0]
"""


@pytest.mark.cpu_plugin
@pytest.mark.parametrize(
    ("tier", "loops"), [("interpreted", "[small]"), ("compiled", "[small, large, nested]")]
)
def test_ctrl_c_stops_an_endless_loop_and_undoes_what_follows(tmp_path, tier, loops):
    source = f"""{ENDLESS}
    def step(loop, start):
        result = loop(torch.tensor(start).to('xla'))
        steps.add_(1)
        torch_xla.sync(wait=True)

    steps, found = torch.zeros(()).to('xla'), []
    for loop in {loops}:
        step(loop, 0.5)
        threading.Thread(target=press_ctrl_c).start()
        try:
            step(loop, 1.0)
        except KeyboardInterrupt:
            try:
                torch_xla.sync(wait=True)
            except RuntimeError as error:  # if the wait ended before the loop did
                assert 'stopped by Ctrl-C' in str(error)
            found.append(steps.item())
    print(json.dumps(found))
    """
    assert script_result(source, tmp_path, XLA_TIER=tier) == [1, 2, 3][: loops.count(",") + 1]


@pytest.mark.cpu_plugin
@pytest.mark.parametrize("tier", ["interpreted", "compiled"])
def test_a_handler_that_goes_on_costs_no_loop(tmp_path, tier):
    source = f"""{ENDLESS}
    def count(end):
        start = torch.zeros((), dtype=torch.float64).to('xla')
        (now,) = while_loop(lambda v: v < end, lambda v: (v + v.cos().abs().ceil(),), (start,))
        return now.item()

    rounds, took = 1000, 0
    while took < 0.2:
        rounds, start = 2 * rounds, time.process_time()
        count(rounds)
        took = time.process_time() - start if rounds > 2000 else 0
    rounds, handled = int(rounds * 1.6 / took), []
    signal.signal(signal.SIGINT, lambda *_: handled.append(1))
    threading.Thread(target=press_ctrl_c).start()
    print(json.dumps([count(rounds) == rounds, handled]))
    """
    assert script_result(source, tmp_path, XLA_TIER=tier) == [True, [1]]


@pytest.mark.cpu_plugin
def test_ctrl_c_ends_the_wait_at_exit_for_a_loop_that_cannot_be_stopped(tmp_path):
    source = f"""{ENDLESS}
    for start in (0.5, 1.0):
        result = large(torch.tensor(start).to('xla'))
        torch_xla.sync()
    threading.Thread(target=press_ctrl_c, daemon=True).start()
    """
    assert "KeyboardInterrupt" in run_script(source, tmp_path, XLA_CPU_AS_ACCELERATOR="1").stderr


def test_exit_with_work_in_flight_and_a_long_chain_unread(tmp_path):
    source = """
        import torch, torch_xla
        x = torch.eye(800).to('xla')
        x = x @ x @ x
        torch_xla.sync()
        with torch_xla.compile(full_graph=True):
            chain = torch.ones(1).to('xla')
            for _ in range(200_000):
                chain = chain + 1
            del chain
            x = x @ x
        pending = x + 1
    """
    assert run_script(source, tmp_path, XLA_TIER="compiled").stderr == ""


def test_a_failure_that_nothing_has_read_fails_the_process(tmp_path):
    source = """
        import json, multiprocessing, os, sys, threading, torch, torch_xla

        def look_up(index):
            torch.ones(3).to('xla')[torch.tensor([[index]]).double().to('xla').sum(1).long()]

        def in_thread(index):
            thread = threading.Thread(target=look_up, args=(index,))
            thread.start()
            thread.join()

        statuses = []
        for work, index in [(look_up, 1), (look_up, 5), (in_thread, 6)]:
            child = multiprocessing.get_context('fork').Process(target=work, args=(index,))
            child.start()
            child.join()
            statuses.append(child.exitcode)
        print(statuses)
        in_thread(7)
        in_thread(8)
        look_up(9)
        sys.exit(0)
    """
    done = run_script(source, tmp_path, succeeds=False, XLA_TIER="compiled")
    assert (done.returncode, done.stdout) == (1, "[0, 1, 1]\n")
    assert sorted(re.findall(r"IndexError: index (\d)", done.stderr)) == list("56789")


@pytest.mark.cpu_plugin
def test_signals_reach_an_interpreted_graph_and_lose_nothing(tmp_path):
    source = """
        import json, signal, torch, torch_xla
        w, count, found = torch.eye(512).to('xla'), torch.zeros(()).to('xla'), []

        x = w
        for _ in range(200):
            x = x @ w
            count += 1
        signal.signal(signal.SIGVTALRM, lambda *_: signal.default_int_handler(0, None))
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
        try:
            torch_xla.sync()
        except KeyboardInterrupt:
            found.append('aten::mm' in torch_xla._XLAC._get_xla_tensors_text([x]))
        signal.signal(signal.SIGVTALRM, lambda *_: found.append(count.item()))
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
        print(json.dumps([torch.equal(x.cpu(), w.cpu()), count.item(), found]))
    """
    assert script_result(source, tmp_path) == [True, 200, [True, 200]]


@pytest.mark.cpu_plugin
def test_programs_use_as_many_threads_as_pytorch(tmp_path):
    source = """
        import json, os, torch, torch_xla
        x = torch.rand(512, 512)
        want = (x @ x).sin().double().mm(x.double()).float().sum()
        x = x.to('xla')

        def sleeps():
            found = {}
            for task in os.listdir('/proc/self/task'):
                status = dict(line.split(':', 1) for line in open(f'/proc/self/task/{task}/status'))
                if 'Eigen' in status['Name']:
                    found[task] = int(status['voluntary_ctxt_switches'])
            return found

        def working(count):
            torch.set_num_threads(count)
            for turn in range(40):
                if turn == 10:
                    before = sleeps()
                got = (x @ x).sin().double().mm(x.double()).float().sum().cpu()
                torch.testing.assert_close(got, want, rtol=1e-2, atol=0)
            return sum(now > before[task] + 1 for task, now in sleeps().items())

        print(json.dumps([working(count) for count in (1, 4, 2, 1)]))
    """
    one, four, two, again = script_result(source, tmp_path, XLA_TIER="compiled", NPROC="4")
    assert max(one, again) <= 1 and two <= 2 <= four


MAPPINGS = int(Path("/proc/sys/vm/max_map_count").read_text())


@pytest.mark.cpu_plugin
@pytest.mark.skipif(MAPPINGS > 300_000, reason="it would take too long to use them up")
def test_old_programs_go_before_the_memory_mappings_run_out(tmp_path):
    source = f"""
        import json, mmap, torch, torch_xla

        def run(size):
            x = torch.ones(size).to('xla')
            for _ in range(3):
                x = x.cumsum(0).flip(0) / x.sum()
            return torch.linalg.svdvals(x[None]).item()

        def mappings():
            return len(open('/proc/self/maps').readlines())

        run(2)
        before, first, used = mappings(), run(3), mappings()
        room = 100 + 4 * (used - before)
        held = [mmap.mmap(-1, 1, mmap.MAP_PRIVATE, 1 + i % 2 * 2)
                for i in range({MAPPINGS} - used - room)]
        for size in range(4, 18):
            run(size)
        print(json.dumps([torch_xla._XLAC._programs_in_memory(), run(3) == first]))
    """
    kept, is_same = script_result(source, tmp_path, XLA_TIER="compiled")
    assert kept < 10 and is_same


CONTAINERS = {
    "version 2": {
        "proc/self/cgroup": "0::/pod/box\n",
        "proc/self/mountinfo": "3 2 0:9 / /groups rw shared:4 - cgroup2 cgroup2 rw\n",
        "groups/pod/memory.max": "5000\n",
        "groups/pod/cpu.max": "max 100000\n",
        "groups/pod/box/memory.max": "max\n",
        "groups/pod/box/cpu.max": "150000 100000\n",
        "groups/other/memory.max": "1\n",
    },
    "version 1": {
        "proc/self/cgroup": "4:memory:/docker/a/job\n3:cpuset:/\n2:cpu,cpuacct:/docker/a\n",
        "proc/self/mountinfo": "3 2 0:9 /docker/a /m rw - cgroup cgroup rw,memory\n"
        "4 2 0:8 /docker/a /c rw - cgroup cgroup rw,cpu,cpuacct\n",
        "m/memory.limit_in_bytes": "9223372036854771712\n",
        "m/job/memory.limit_in_bytes": "5000\n",
        "c/cpu.cfs_quota_us": "200000\n",
        "c/cpu.cfs_period_us": "100000\n",
    },
}


@pytest.mark.parametrize("files", CONTAINERS.values(), ids=CONTAINERS)
def test_the_limits_of_a_container_are_found(files, tmp_path):
    assert _XLAC._container_limits(str(tmp_path)) == (2**63 - 1,) * 2
    for name, contents in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(contents)
    assert _XLAC._container_limits(str(tmp_path)) == (5000, 2)
