"""Runs pytest with the module in build/asan or build/tsan, and fails on any process's report."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent

OPTIONS = {
    # Python and XLA free little at exit. Tests ask for more memory than there is.
    "ASAN_OPTIONS": "detect_leaks=0 allocator_may_return_null=1 malloc_context_size=8",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    # XLA and PyTorch order their `memcpy` and `free` by atomics that are not instrumented.
    "TSAN_OPTIONS": "allocator_may_return_null=1 ignore_interceptors_accesses=1",
}
TESTS = {"asan": [], "tsan": ["-k", "thread or loader or ctrl_c or background"]}


def runtime_library(name: str) -> str:
    command = [os.environ.get("CXX", "c++"), f"-print-file-name=lib{name}.so"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def main(kind: str, *arguments: str) -> int:
    build = ROOT / "build" / kind
    reports = build / "reports"
    shutil.rmtree(reports, ignore_errors=True)
    reports.mkdir()
    environment = {
        **os.environ,
        **{name: f"{text} log_path='{reports / 'report'}'" for name, text in OPTIONS.items()},
        # The runtime has to come first, and to find the C++ library's `throw` when it starts.
        "LD_PRELOAD": f"{runtime_library(kind)} {runtime_library('stdc++')}",
        "LAZULI_SANITIZED_MODULE": str(next(build.glob("_XLAC*.so"))),
        "PYTHONPATH": str(HERE),
    }
    # GCC's runtimes cannot start at some of the addresses that recent kernels draw.
    command = ["setarch", "-R", "env", f"LD_PRELOAD={environment.pop('LD_PRELOAD')}"]
    command += [sys.executable, "-m", "pytest", *(arguments or TESTS[kind])]
    status = subprocess.run(command, cwd=ROOT, env=environment, check=False).returncode
    texts = [path.read_text(errors="replace") for path in sorted(reports.iterdir())]
    found = [text for text in texts if "SUMMARY: " in text or "runtime error: " in text]
    print(*found, f"{kind}: reports from {len(found)} processes", sep="\n")
    return status or len(found)


if __name__ == "__main__":
    sys.exit(bool(main(*sys.argv[1:])))
