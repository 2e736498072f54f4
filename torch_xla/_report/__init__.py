"""A verdict on a run: where its time went, and what would gain most."""

import atexit
import os
import sys
import time
from pathlib import Path
from typing import Self

from torch.optim.optimizer import register_optimizer_step_post_hook

from torch_xla import _XLAC
from torch_xla._core import timeline
from torch_xla._distributed import replicas


class report:
    """Accounts for the time in a `with` block, and prints a verdict as that ends.

    With `html`, it also writes a page with a timeline there. Afterwards `text` is the verdict, and
    `seconds` has the parts of the time.
    """

    def __init__(self, html: str | os.PathLike[str] | None = None) -> None:
        self._page = None if html is None else Path(html).absolute()
        if self._page is not None and (self._page.is_dir() or not self._page.parent.is_dir()):
            raise FileNotFoundError(f"A report cannot be written to {str(self._page)!r}.")
        self.text = ""
        self.seconds: dict[str, float] = {}

    def __enter__(self) -> Self:
        timeline.wait_for_devices()
        self._counters = _XLAC._counters()
        self._steps: list[float] = []
        _XLAC._start_accounts()
        start = time.perf_counter()
        self._hook = register_optimizer_step_post_hook(
            lambda *_: self._steps.append(time.perf_counter() - start)
        )
        return self

    def __exit__(self, *error: object) -> None:
        print(self._finish())

    def _finish(self) -> str:
        self._hook.remove()
        try:
            timeline.wait_for_devices()
        finally:
            accounts = _XLAC._finish_accounts()
        from torch_xla._report import figures, page, text

        counted = {
            name: now - self._counters.get(name, 0) for name, now in _XLAC._counters().items()
        }
        found = figures.Figures(accounts, counted, self._steps)
        self.text, self.seconds = text.verdict(found), found.parts
        if self._page is not None:
            self._page.write_text(page.page(found), encoding="utf-8")
        return self.text


def until_exit(html: str | None) -> None:
    """The verdict goes to stderr, since stdout is the program's."""
    if html is not None and (here := replicas.place()).size > 1:
        html = str(Path(html).with_suffix(f".{here.rank}.html"))
    whole, process = report(html).__enter__(), os.getpid()

    @atexit.register
    def finish() -> None:
        if os.getpid() == process:
            print(whole._finish(), file=sys.stderr)


def start_if_asked() -> None:
    given = _XLAC._text_setting("XLA_REPORT") or ""
    wants_page = given.lower().endswith((".html", ".htm"))
    if wants_page or _XLAC._flag_setting("XLA_REPORT", False):
        del os.environ["XLA_REPORT"]  # or each process that this one starts would make one too
        until_exit(given if wants_page else None)
