"""Runs a script on xla as it is, whether it was written for the CPU or for CUDA."""

import argparse
import importlib.util
import os
import runpy
import sys
from pathlib import Path
from types import TracebackType

from torch_xla import _report
from torch_xla._core import callers
from torch_xla._unedited import compare, cuda_names, placement


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m torch_xla run",
        usage="%(prog)s [--compare] [--report [FILE.html]] (SCRIPT | -m MODULE) [ARGS ...]",
        description=__doc__,
        allow_abbrev=False,
    )
    parser.add_argument(
        "--compare", action="store_true", help="run it on the CPU first, and set both side by side"
    )
    parser.add_argument(
        "--report", action="store_true", help="say where the time went; FILE.html gets charts too"
    )
    parser.add_argument("--html", help=argparse.SUPPRESS)
    parser.add_argument(
        "--device", choices=("xla", "cpu"), default="xla", help="what takes CUDA's place"
    )
    parser.add_argument(
        "-m", dest="is_module", action="store_true", help="run a module, as `python -m` does"
    )
    parser.add_argument("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    own: list[str] = []
    while arguments and (arguments[0].startswith("-") or own[-1:] == ["--device"]):
        word, *arguments = arguments
        if word == "--report" and arguments and arguments[0].lower().endswith((".html", ".htm")):
            word = f"--report={arguments.pop(0)}"
        own += (
            ["--report", word.replace("--report=", "--html=")]
            if word.startswith("--report=")
            else [word]
        )
    options = parser.parse_args(own)
    options.program = arguments
    if not arguments:
        parser.error("name a script")
    if not options.is_module and not os.path.exists(arguments[0]):
        parser.error(f"there is no file {arguments[0]!r}")
    if options.html and not Path(options.html).absolute().parent.is_dir():
        parser.error(f"there is no folder for {options.html!r}")
    return options


def _hide_own_frames() -> None:
    usual = sys.excepthook

    def show(kind: type[BaseException], error: BaseException, frames: TracebackType | None) -> None:
        own = frames
        while own and callers.owner_of(own.tb_frame.f_code.co_filename) is callers.Owner.PYTORCH:
            own = own.tb_next
        usual(kind, error.with_traceback(own), own)

    sys.excepthook = show


def _run_as_main(program: list[str], is_module: bool) -> None:
    sys.argv[:] = program
    if is_module:
        package = importlib.util.find_spec(program[0].partition(".")[0])
        if package is not None and package.origin:
            callers.claim(package.origin.removesuffix("__init__.py"))
        runpy.run_module(program[0], run_name="__main__", alter_sys=True)
        return
    script = os.path.abspath(program[0])
    callers.claim(script)
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(script))
    runpy.run_path(program[0], run_name="__main__")


def main(arguments: list[str]) -> int:
    options = _parse(arguments)
    if options.compare:
        reporting = [f"--report={options.html}" if options.html else "--report"] * options.report
        return compare.compare(["-m"] * options.is_module + options.program, reporting)
    cuda_names.install(options.device)
    if options.device == "xla":
        placement.install()
    else:
        os.environ["ACCELERATE_USE_CPU"] = "1"
    if options.report:
        _report.until_exit(options.html)
    _hide_own_frames()
    _run_as_main(options.program, options.is_module)
    return 0
