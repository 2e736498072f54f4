"""A pytest plugin by which processes share the tests: each takes the next that has no file yet.

A test's file holds the process and the name, then the outcome, then the details. So a crash costs
only one test, and those that share its fixture.
"""

import faulthandler
import itertools
import os
import random
import sys
from collections import defaultdict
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


def _groups(tests: list[pytest.Item]) -> list[list[pytest.Item]]:
    """Tests that share a module's fixture stay together, so that it is made once."""
    groups: defaultdict[object, list[pytest.Item]] = defaultdict(list)
    for test in tests:
        fixtures = test._fixtureinfo.name2fixturedefs.items()  # type: ignore[attr-defined]
        shared = [name for name, found in fixtures if found[-1].scope == "module"]
        groups[(test.path, *shared) if shared else test].append(test)
    # If time runs out, what has run is a fair sample.
    return random.Random(0).sample(list(groups.values()), len(groups))


def pytest_runtestloop(session: pytest.Session) -> bool:
    folder, reports = session.config.getoption("claims"), _Reports()
    session.config.pluginmanager.register(reports)
    (folder / "count").write_text(str(len(session.items)))
    files = {test: folder / f"{number}.test" for number, test in enumerate(session.items)}
    log = os.dup(sys.stderr.fileno())
    for group in _groups(session.items):
        try:
            files[group[0]].touch(exist_ok=False)
        except FileExistsError:
            continue
        for test, following in itertools.zip_longest(group, group[1:]):
            with files[test].open("w") as file:
                print(os.getpid(), test.nodeid, file=file, flush=True)
                faulthandler.dump_traceback_later(_SECONDS_FOR_A_TEST, exit=True, file=log)
                reports.clear()
                test.config.hook.pytest_runtest_protocol(item=test, nextitem=following)
                file.write(_outcome(reports))
    faulthandler.cancel_dump_traceback_later()
    (folder / "all-taken").touch()
    return True
