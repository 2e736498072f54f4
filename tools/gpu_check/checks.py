"""The parts that look at the machine, and that compare the device with the CPU."""

import itertools
import re
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from tools.gpu_check.processes import WORKERS, run_all
from tools.gpu_check.report import Section, verbatim

_PASSES = {  # with the number of entries of each
    "forward": 240,
    "backward": 120,
    "inplace": 40,
    "strided": 40,
    "nonfinite": 40,
    "forward:bfloat16": 40,
    "forward:int64": 40,
    "forward:float64": 40,
    "forward:complex64": 40,
}
_ENTRIES_FOR_A_PROCESS = 40


def _counts(counts: Counter[str], total: int) -> str:
    listed = [f"{count} {outcome}" for outcome, count in counts.most_common()]
    return f"Of {total}: {', '.join([*listed, f'{total - counts.total()} not reached'])}."


def machine(section: Section, deadline: float) -> bool:
    query = ["nvidia-smi", "--query-gpu=name,memory.total,driver_version", "--format=csv"]
    gpus = shutil.which(query[0]) and subprocess.run(query, capture_output=True, text=True).stdout
    log = section.folder / "log"
    statuses = run_all(iter([(["-m", "torch_xla"], log)]), deadline, lambda: None)
    section.write(verbatim(gpus or "nvidia-smi shows no GPU."), verbatim(log.read_text()))
    return statuses == [0]


def _read_claim(file: Path, deadline: float) -> tuple[str, str, str]:
    """A test's name, outcome and details. It has no outcome while it runs, or if time ran out."""
    process, _, name = file.read_text().partition("\n")[0].partition(" ")
    if name and time.monotonic() < deadline and not Path("/proc", process).exists():
        with file.open("a") as end:
            end.write("crashed or hung\n" if file.read_text().count("\n") == 1 else "")
    outcome, _, details = file.read_text().partition("\n")[2].partition("\n")
    return name, outcome, details


def tests(section: Section, deadline: float) -> bool:
    folder = section.folder

    def total() -> int:
        return int((folder / "count").read_text() or 0) if (folder / "count").exists() else 0

    def jobs() -> Iterator[tuple[Sequence[str], Path]]:
        """A process that has died is replaced."""
        command = ["-m", "pytest", "-p", "tools.gpu_check.claims", f"--claims={folder}"]
        command += ["--tb=short", "--continue-on-collection-errors"]
        for number in itertools.count():
            if number >= WORKERS and (not total() or (folder / "all-taken").exists()):
                return
            yield command, folder / f"{number}.log"

    def report() -> bool:
        counts: Counter[str] = Counter()
        faults = []
        for file in sorted(folder.glob("*.test"), key=lambda file: int(file.stem)):
            name, outcome, rest = _read_claim(file, deadline)
            if not outcome:
                continue
            counts[outcome] += 1
            if outcome not in ("passed", "skipped"):
                reason = "".join(re.findall(r"^E +(.*)", rest, re.MULTILINE)[:1])
                faults.append(f"{outcome} {name} ({file.name}) {reason[:200]}")
        logs = "".join(log.read_text(errors="replace") for log in folder.glob("*.log"))
        faults += sorted(set(re.findall(r"ERROR collecting \S+", logs)))
        section.write(
            _counts(counts, total()),
            "Most tests that are skipped are about the CPU plugin.",
            verbatim("\n".join(faults)),
        )
        return counts["passed"] > 0 and not faults

    run_all(jobs(), deadline, report)
    return report()


def opinfo(section: Section, deadline: float) -> bool:
    def jobs() -> Iterator[tuple[Sequence[str], Path]]:
        for name, entries in _PASSES.items():
            parts = entries // _ENTRIES_FOR_A_PROCESS
            for part in range(1, parts + 1):
                command = ["-m", "tests.opinfo", name, f"--entries={entries}", "--timeout=60"]
                command += [f"--part={part}/{parts}", "--list", "lowered", "host"]
                yield command, section.folder / f"{name.replace(':', '-')}-{part}.log"

    def report() -> bool:
        logs = sorted(section.folder.glob("*.log"))
        pattern = r"^(lowered|host|wrong|raised|crashed|timed out) +(.*)"
        lines = re.findall(pattern, "".join(log.read_text() for log in logs), re.MULTILINE)
        faults = [" ".join(line) for line in lines if line[0] not in ("lowered", "host")]
        section.write(
            _counts(Counter(status for status, _ in lines), sum(_PASSES.values())),
            "`lowered` and `host` are right, the latter by a CPU kernel. An entry that has no "
            "sample to try counts as not reached.",
            verbatim("\n".join(faults)),
        )
        return bool(lines) and not faults

    statuses = run_all(jobs(), deadline, report)
    return report() and not any(statuses)
