"""Runs ruff, mypy, clang-format, clang-tidy and the check of includes; `--fix` formats instead."""

import argparse
import os
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools import layers
from tools.packaging import pjrt_header, pytorch_folders

ROOT = Path(__file__).resolve().parent.parent


def passes(tool: str, *arguments: object) -> bool:
    command = [str(Path(sys.executable).with_name(tool)), *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(done.stdout + done.stderr, flush=True)
    return done.returncode == 0


def compiler_flags() -> list[str]:
    """The build's own flags name GCC's precompiled header, which Clang cannot read."""
    torch = pytorch_folders.find()[0] / "include"
    folders = [
        torch,
        torch / "torch/csrc/api/include",
        pjrt_header.folder(),
        sysconfig.get_path("include"),
    ]
    includes = [f"-isystem{folder}" for folder in folders]
    vectors = ["-mavx2", "-mfma", "-DROUTINES=avx2_routines"]  # for src/cpu/kernels/simd
    definitions = ["-DNDEBUG", "-DAT_PER_OPERATOR_HEADERS"]
    return ["-std=c++20", *vectors, *definitions, f"-I{ROOT}/src", *includes]


def tidy(sources: list[Path]) -> bool:
    flags = compiler_flags()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = pool.map(
            lambda file: passes("clang-tidy", "-quiet", file, "--", *flags), sources
        )
        return all(list(verdicts))


def includes_point_down() -> bool:
    found = list(layers.violations(ROOT / "src"))
    for violation in found:
        print(violation, flush=True)
    return not found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fix", action="store_true")
    folders = [ROOT / name for name in ("src", "tests", "tools")]
    sources = sorted(file for folder in folders for file in folder.rglob("*.cpp"))
    headers = sorted(file for folder in folders for file in folder.rglob("*.h"))
    if parser.parse_args().fix:
        checks = {
            "clang-format": lambda: passes("clang-format", "-i", *sources, *headers),
            "ruff format": lambda: passes("ruff", "format"),
            "ruff check": lambda: passes("ruff", "check", "--fix"),
        }
    else:
        checks = {
            "ruff format": lambda: passes("ruff", "format", "--diff"),
            "ruff check": lambda: passes("ruff", "check"),
            "includes": includes_point_down,
            "mypy": lambda: passes("mypy"),
            "clang-format": lambda: passes("clang-format", "-n", "-Werror", *sources, *headers),
            "clang-tidy": lambda: tidy(sources),
        }
    failures = 0
    for name, check in checks.items():
        passed = check()
        failures += not passed
        print(f"{name}: {'passed' if passed else 'FAILED'}", flush=True)
    return failures


if __name__ == "__main__":
    sys.exit(main())
