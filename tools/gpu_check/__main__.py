"""Tests and times Lazuli on a GPU, and writes a report as it goes.

With XLA_CPU_AS_ACCELERATOR=1, the CPU plugin stands in for the GPU.
"""

import argparse
import os
import sys
import time
import traceback
from pathlib import Path

from tools.gpu_check import checks, timing
from tools.gpu_check.processes import ROOT
from tools.gpu_check.report import PARTS, Section, verbatim
from torch_xla import _XLAC, __version__

# With each one's share of the time. What a part leaves goes to those after it.
_PARTS = {
    "machine": (checks.machine, 1.5),
    "tests": (checks.tests, 6),
    "opinfo": (checks.opinfo, 3),
    "benchmarks": (timing.benchmarks, 7),
}


def _as_if_installed(folder: Path) -> Path:
    """Lightning asks for the package's metadata, which a clone lacks."""
    metadata = folder / "site/torch_xla.dist-info/METADATA"
    metadata.parent.mkdir(parents=True, exist_ok=True)
    metadata.write_text(f"Metadata-Version: 2.1\nName: torch_xla\nVersion: {__version__}\n")
    return folder / "site"


def main() -> int:
    parser = argparse.ArgumentParser("python -m tools.gpu_check", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="repeat these")
    parser.add_argument("--minutes", type=float, default=8, help="for all the parts together")
    parser.add_argument("--folder", type=Path, default=ROOT / "build/gpu-check")
    options = parser.parse_args()
    rehearses = _XLAC._flag_setting("XLA_CPU_AS_ACCELERATOR", False)
    os.environ["PJRT_DEVICE"] = "CPU" if rehearses else "CUDA"
    paths = [str(ROOT), str(_as_if_installed(options.folder.resolve())), os.getenv("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    os.environ["HF_HUB_OFFLINE"] = "1"

    end = time.monotonic() + 60 * options.minutes - 10  # starting and stopping take their time too
    waiting, failed = [part for part in PARTS if part in options.only], []
    while waiting:
        start, shares = time.monotonic(), sum(_PARTS[part][1] for part in waiting)
        part = waiting.pop(0)
        run, share = _PARTS[part]
        section = Section(options.folder.resolve(), part)
        try:
            passed = run(section, start + (end - start) * share / shares)
        except Exception:
            passed = False
            section.write(verbatim(traceback.format_exc()))
        failed += [] if passed else [part]
        verdict = "passed" if passed else "FAILED"
        print(f"{part}: {verdict} in {time.monotonic() - start:.0f} s", flush=True)
    print(f"The report is {options.folder / 'report.md'}.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
