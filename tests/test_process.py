"""Start-up, settings, debug output, forks, Ctrl-C and exit."""

import re

import pytest

from tests.support import ROOT, run_script, script_result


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
