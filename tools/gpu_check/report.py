"""The report: a file for each part, joined anew at each change, so that a kill loses nothing."""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

PARTS = ("machine", "tests", "opinfo", "benchmarks")


class Section:
    """Starts empty, and leaves the other parts' sections as they are."""

    def __init__(self, folder: Path, part: str) -> None:
        self._part = part
        self.folder = folder / part
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        self.write("Started, but has no result.")

    def write(self, *paragraphs: str) -> None:
        text = "\n\n".join([f"## {self._part.capitalize()}", *filter(None, paragraphs)])
        (self.folder / "section.md").write_text(text + "\n")
        files = (self.folder.parent / part / "section.md" for part in PARTS)
        sections = [file.read_text() for file in files if file.exists()]
        (self.folder.parent / "report.md").write_text("\n".join(["# GPU check\n", *sections]))


def verbatim(text: str) -> str:
    return "\n".join(f"    {line}" for line in text.strip().splitlines())


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [heads, ["---"] * len(heads), *rows])
