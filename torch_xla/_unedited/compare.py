"""Running a script on the CPU and then on xla, each in a process of its own."""

import os
import signal
import subprocess
import sys
import time
from typing import NamedTuple

_PASSED_ON = signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGINT


class _Run(NamedTuple):
    status: int  # negative for a signal
    seconds: float
    peak_mb: float


def _is_in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", 0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _run(device: str, arguments: list[str]) -> _Run:
    print(f"torch_xla: running on {device}", file=sys.stderr, flush=True)
    start = time.perf_counter()
    child = subprocess.Popen(
        [sys.executable, "-m", "torch_xla", "run", "--device", device, *arguments]
    )

    def pass_on(number: int, _: object) -> None:
        if number != signal.SIGINT or not _is_in_foreground():  # a terminal sends it to both
            os.kill(child.pid, number)

    before = [signal.signal(number, pass_on) for number in _PASSED_ON]
    _, status, usage = os.wait4(child.pid, 0)
    for number, handler in zip(_PASSED_ON, before, strict=True):
        signal.signal(number, handler)
    child.returncode = os.waitstatus_to_exitcode(status)
    return _Run(child.returncode, time.perf_counter() - start, usage.ru_maxrss / 1024)


def _end_like(run: _Run) -> int:
    if run.status < 0:
        if -run.status != signal.SIGKILL:
            signal.signal(-run.status, signal.SIG_DFL)
        signal.raise_signal(-run.status)
    return run.status


def compare(program: list[str], options_for_xla: list[str]) -> int:
    cpu = _run("cpu", program)
    if cpu.status < 0:
        return _end_like(cpu)
    xla = _run("xla", [*options_for_xla, *program])
    rows = [("", "Time, s", "Peak memory, MB", "Exit status")]
    rows += [
        (name, f"{run.seconds:.2f}", f"{run.peak_mb:.0f}", str(run.status))
        for name, run in (("cpu", cpu), ("xla", xla))
    ]
    lines = ["{:4}{:>10}{:>18}{:>14}".format(*row) for row in rows]
    if cpu.status == xla.status == 0:
        speed, memory = cpu.seconds / xla.seconds, xla.peak_mb / cpu.peak_mb
        lines.append(f"xla has {speed:.2f}x the CPU's speed, and takes {memory:.2f}x its memory.")
    print("\n".join(lines), file=sys.stderr, flush=True)
    return _end_like(xla)
