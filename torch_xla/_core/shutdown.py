"""At exit, no program may still run, and no error may have gone unseen."""

import atexit
import multiprocessing.util
import os
import sys
import traceback

from torch_xla import _XLAC


def _report_failures() -> bool:
    if not _XLAC._started() or _XLAC._is_forked():
        return False
    has_crashed, has_failed = hasattr(sys, "last_value"), False
    for index in range(_XLAC._device_count()):
        seen = set()
        while True:
            try:
                _XLAC._wind_up(index, not has_crashed)
                break
            except Exception as error:
                report = "".join(traceback.format_exception_only(error))
            if report in seen:
                break
            seen.add(report)
            has_failed = True
            sys.stderr.write(f"torch_xla: an op failed, and nothing read its result.\n{report}")
    return has_failed


def _at_exit() -> None:
    if _report_failures():
        _XLAC._fail_at_exit()


def _at_exit_of_child() -> None:
    if multiprocessing.parent_process() is not None and _report_failures():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(1)


def _watch_child(*_: object) -> None:
    """A child that multiprocessing has forked ends without the usual exit handlers."""
    multiprocessing.util.Finalize(None, _at_exit_of_child, exitpriority=-sys.maxsize)


def install() -> None:
    atexit.register(_at_exit)
    if multiprocessing.parent_process() is not None:
        _watch_child()
    multiprocessing.util.register_after_fork(_watch_child, _watch_child)
