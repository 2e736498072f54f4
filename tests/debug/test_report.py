"""The verdict on a run."""

import re
import time
from html.parser import HTMLParser

import pytest
import torch

import torch_xla
from tests.support import run_script

TRAINING = """
import torch, torch_xla
layers = torch.nn.Linear(8, 1024), torch.nn.Linear(1024, 1024)
small, large = (layer.to("xla") for layer in layers)
x = torch.ones(1024, 8).to("xla")
for _ in range(6):
    y = small(x).relu()
    y = large(y)
    y.mean().item()
"""


@pytest.mark.cpu_plugin
@pytest.mark.parametrize(("tier", "way"), [("auto", "first tier"), ("compiled", "compiled")])
def test_the_dearest_op_has_its_shapes_and_its_line_in_either_tier(tmp_path, tier, way):
    said = run_script(TRAINING, tmp_path, XLA_REPORT="1", XLA_TIER=tier).stderr
    dearest = said.partition("The dearest ops")[2].splitlines()[1:3]
    assert "addmm(f32[1024], f32[1024,1024], f32[1024,1024])" in dearest[0]
    assert dearest[1].strip() == f"at program.py:8 ({way})"
    assert "6 at program.py:9" in said and len(said.splitlines()) <= 32


def test_the_parts_are_those_of_the_wall_time(capsys):
    start = time.perf_counter()
    with torch_xla.report() as report:
        time.sleep(0.05)
        (torch.ones(3, 77).to("xla").cos() * 77).sum().item()
        time.sleep(0.05)
        wall = time.perf_counter() - start
    assert wall * 0.9 < sum(report.seconds.values()) < time.perf_counter() - start
    assert min(report.seconds.values()) >= 0
    assert report.seconds["Before the first op (imports, loading)"] > 0.04
    assert report.seconds["Waiting for the compiler"] > 0
    assert capsys.readouterr().out == f"{report.text}\n"


def test_it_changes_no_result(tmp_path):
    source = TRAINING.replace(
        "import torch, torch_xla", "import torch, torch_xla; torch.manual_seed(0)"
    )
    source += "print(y.double().sum().item())"
    results = [run_script(source, tmp_path, XLA_REPORT=on).stdout for on in "01"]
    assert results[0] == results[1]


@pytest.mark.cpu_plugin
def test_advice_is_only_for_the_users_own_lines(tmp_path):
    source = """
        import torch, torch_xla
        loop = "for _ in range(3000): (x + 1).item()"
        for file in ("mine.py", "/site-packages/theirs.py"):
            with torch_xla.report() as report:
                exec(compile(loop, file, "exec"), {"x": torch.ones(()).to("xla")})
            assert ("reads a value after every few ops" in report.text) == (file == "mine.py")
        assert "program.py:6, through theirs.py:1" in report.text
        assert "3,000 too small to compile" in report.text
    """
    run_script(source, tmp_path)


def test_the_page_loads_nothing_and_keeps_names_as_text(tmp_path):
    name = '<img src=x onerror="alert(1)">\x1b[2J.py'
    with torch_xla.report(tmp_path / "page.html") as report:
        loop = compile("for _ in range(5): (x * 2).sum().item()", name, "exec")
        exec(loop, {"x": torch.ones(4).to("xla")})
    tags, page = [], (tmp_path / "page.html").read_text()
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.feed(page)
    assert tags.count("svg") == 2 and not {"img", "script", "link"} & set(tags)
    assert "&lt;img src=x" in page and not re.search("https?:", page)
    assert "\x1b" not in page + report.text


def test_a_page_that_cannot_be_written_is_refused_at_the_start(tmp_path):
    with pytest.raises(FileNotFoundError, match="missing"):
        torch_xla.report(tmp_path / "missing" / "page.html")


@pytest.mark.cpu_plugin
def test_explanations_tell_layers_apart_and_cover_the_first_tier(tmp_path):
    source = """
        import torch, torch_xla
        for width in (8, 9):
            torch.nn.Linear(width, 2).to("xla")(torch.ones(4, width).to("xla")).cpu()
        for rows in range(100, 110):
            torch.ones(rows, 256).to("xla").cos().cpu()
    """
    compiled, usual = (
        run_script(source, tmp_path, PT_XLA_DEBUG_LEVEL="1", XLA_TIER=tier).stderr
        for tier in ("compiled", "auto")
    )
    assert "another layer's" in compiled and "another part of the program" in compiled
    assert usual.count("The graph is new, or with sizes that do not repeat") == 1
