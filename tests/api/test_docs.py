"""The manual's programs run, its links lead somewhere, and its generated pages are current."""

import os
import re
import subprocess

from tests.support import ROOT, run_script
from tools import coverage_page

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def first_program(page):
    return re.search(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


def test_the_readme_trains_its_model(tmp_path):
    assert float(run_script(first_program("README.md"), tmp_path).stdout) < 1e-2


def test_the_explanation_in_the_manual_is_the_real_one(tmp_path):
    page = "docs/why-is-it-slow.md"
    done = run_script(first_program(page), tmp_path, XLA_TIER="compiled", PT_XLA_DEBUG_LEVEL="1")
    said = done.stderr.replace(f"{tmp_path}/program.py", "train.py")
    shown = re.search(r"```\n(Compilation Cause.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]
    stable = [line for line in shown.splitlines() if not re.search(r"\w{32}|torch_xla/", line)]
    assert [line for line in stable if line not in said] == []


def test_the_demo_learns(tmp_path):
    source = (ROOT / "examples/train_gpt.py").read_text().replace("default=1000", "default=30")
    printed = run_script(source.replace(", 240)", ", 8)"), tmp_path).stdout
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", printed)]
    assert losses[-1] < losses[0] - 1
    assert "in eager PyTorch" in printed


def test_the_example_of_an_op_compiles():
    example = re.search(r"```cpp\n(.*?)```", (ROOT / "docs/adding-an-op.md").read_text(), re.DOTALL)
    compiler = [os.environ.get("CXX", "c++"), "-std=c++20", "-Wall", "-Werror", f"-I{ROOT}/src"]
    command = [*compiler, "-fsyntax-only", "-xc++", "-"]
    done = subprocess.run(command, input=example[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_links_lead_to_files():
    links = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    ]
    assert links
    assert [link for link in links if not link.exists()] == []


def test_the_coverage_page_is_current():
    assert coverage_page.PAGE.read_text() == coverage_page.page()
