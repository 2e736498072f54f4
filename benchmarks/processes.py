"""Each figure is taken in a process of its own, with default settings and an empty cache."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any


def in_new_process(module: str, *arguments: str, uses_device: bool) -> Any:
    """The last line that `python -m module` prints, as JSON."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "benchmarks").symlink_to(Path(__file__).resolve().parent)
        own = {"XLA_PERSISTENT_CACHE_PATH": folder} if uses_device else {"USE_TORCH_XLA": "0"}
        done = subprocess.run(
            [sys.executable, "-m", module, *arguments],
            cwd=folder,
            env={**os.environ, **own},
            capture_output=True,
            text=True,
            check=False,
        )
    if done.returncode != 0:
        sys.exit(f"{module} {' '.join(arguments)} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def print_row(*cells: str, is_head: bool = False) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
    if is_head:
        print_row(*["---"] * len(cells))
