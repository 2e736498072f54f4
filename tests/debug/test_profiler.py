import gzip
import json
import threading

import pytest
import torch

import torch_xla.debug.profiler as xp

ACTIVITIES = ["tracing", "compiling", "running", "transfer to device", "transfer from device"]
NAME = 'a "name"\n</script>'


def step(size):
    with xp.StepTrace("step", step_num=3):
        result = xp.trace_me(NAME)(torch.erf)(torch.ones(size).to("xla"))
    return result.cpu()


def spans_in(events):
    return {event["name"]: event for event in events if event["ph"] == "X"}


def read_trace(folder):
    (file,) = folder.glob("plugins/profile/*/*.trace.json.gz")
    return spans_in(json.loads(gzip.decompress(file.read_bytes()))["traceEvents"])


def assert_shows_the_step(spans):
    assert {"step", *(f"xla: {activity}" for activity in ACTIVITIES)} <= set(spans)
    whole, inner = spans["step"], spans["xla: compiling"]
    assert whole["ts"] < inner["ts"] < inner["ts"] + inner["dur"] < whole["ts"] + whole["dur"]
    assert inner["tid"] != whole["tid"]


def test_both_profilers_show_the_device_and_the_users_scopes(tmp_path):
    xp.start_trace(tmp_path)
    with torch.profiler.profile() as profile:
        step(31)
    xp.stop_trace()
    ours = read_trace(tmp_path)
    assert_shows_the_step(ours)
    assert NAME in ours and ours["step"]["args"] == {"step_num": "3"}
    assert {"step", NAME, "xla: running", "aten::erf"} <= {e.key for e in profile.key_averages()}


def test_pytorchs_own_timeline(tmp_path):
    with torch.profiler.profile() as profile, xp.StepTrace("step"):
        torch.ones(37).to("xla").erf().cpu()
    profile.export_chrome_trace(str(tmp_path / "trace.json"))
    assert_shows_the_step(
        spans_in(json.loads((tmp_path / "trace.json").read_text())["traceEvents"])
    )


def test_traces_do_not_nest(tmp_path):
    with pytest.raises(RuntimeError, match="No trace"):
        xp.stop_trace()
    xp.start_trace(tmp_path)
    with pytest.raises(RuntimeError, match="already"):
        xp.start_trace(tmp_path)
    xp.stop_trace()
    assert not read_trace(tmp_path)


def test_capturing_works_within_the_process_only(tmp_path):
    with pytest.warns(UserWarning, match="opens no profiler port"):
        xp.start_server(9012)
    with pytest.raises(NotImplementedError, match="no other can be captured"):
        xp.trace_detached("localhost:9013", tmp_path)
    capture = threading.Thread(target=xp.trace, args=("localhost:9012", tmp_path, 200))
    capture.start()
    while capture.is_alive():
        torch.ones(1).to("xla")
    assert "xla: transfer to device" in read_trace(tmp_path)
