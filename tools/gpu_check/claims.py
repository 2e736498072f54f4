"""A pytest plugin by which processes share the tests: each takes the next that has no file yet.

A test's file holds the process and the name, then the outcome, then the details. So a crash costs
only one test.
"""

import faulthandler
import os
import random
import sys
from pathlib import Path

import pytest

_SECONDS_FOR_A_TEST = 150


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--claims", type=Path)


def _outcome(reports: list[pytest.TestReport]) -> str:
    report = next((each for each in reports if not each.passed), reports[-1])
    seconds = sum(each.duration for each in reports)
    return f"{report.outcome}\n{seconds:.1f} s\n{report.longreprtext}"


class _Reports(list[pytest.TestReport]):
    __hash__ = object.__hash__  # type: ignore[assignment]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.append(report)


def pytest_runtestloop(session: pytest.Session) -> bool:
    folder, reports = session.config.getoption("claims"), _Reports()
    session.config.pluginmanager.register(reports)
    (folder / "count").write_text(str(len(session.items)))
    tests = list(enumerate(session.items))
    random.Random(0).shuffle(tests)  # if time runs out, what has run is a fair sample
    log = os.dup(sys.stderr.fileno())
    for number, test in tests:
        try:
            file = (folder / f"{number}.test").open("x")
        except FileExistsError:
            continue
        with file:
            print(os.getpid(), test.nodeid, file=file, flush=True)
            faulthandler.dump_traceback_later(_SECONDS_FOR_A_TEST, exit=True, file=log)
            reports.clear()
            test.config.hook.pytest_runtest_protocol(item=test, nextitem=None)
            file.write(_outcome(reports))
    faulthandler.cancel_dump_traceback_later()
    return True
