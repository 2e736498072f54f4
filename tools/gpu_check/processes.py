"""Running commands side by side until a deadline."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WORKERS = min(len(os.sched_getaffinity(0)), 16)  # each has a context of its own on the GPU


def _kill(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def run_all(
    jobs: Iterator[tuple[Sequence[str], Path]], deadline: float, report: Callable[[], object]
) -> list[int]:
    """A job is Python's arguments and a log. Gives the statuses of those that ended in time."""
    running: list[subprocess.Popen[bytes]] = []
    statuses = []
    try:
        while time.monotonic() < deadline:
            while len(running) < WORKERS and (job := next(jobs, None)):
                with job[1].open("w") as log:
                    running.append(
                        subprocess.Popen(
                            [sys.executable, "-u", *job[0]],
                            cwd=ROOT,
                            env={**os.environ, "OMP_NUM_THREADS": "2"},
                            stdin=subprocess.DEVNULL,
                            stdout=log,
                            stderr=log,
                            process_group=0,
                        )
                    )
            if not running:
                break
            time.sleep(1)
            for process in [each for each in running if each.poll() is not None]:
                running.remove(process)
                statuses.append(process.returncode)
                _kill(process)  # what it has left behind
            report()
    finally:
        for process in running:
            _kill(process)
    return statuses
