"""Finds the PyTorch to build against. As a script, prints each one's minor version and folder."""

import os
import re
import runpy
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

_VERSIONS = runpy.run_path(str(Path(__file__).parents[2] / "torch_xla/_compat/supported.py"))
_LIST_PATH = "import os, sys; print(os.pathsep.join(sys.path))"


def _outside_isolation() -> list[str]:
    """pip hides the user's packages from a build through variables, which `-E` ignores."""
    listed = subprocess.check_output([sys.executable, "-E", "-P", "-c", _LIST_PATH], text=True)
    return listed.strip().split(os.pathsep)


def find() -> list[Path]:
    """Those in TORCH_FOLDERS, or else the installed one, if any."""
    if given := os.environ.get("TORCH_FOLDERS"):
        return [Path(folder).resolve() for folder in given.split(os.pathsep)]
    for found in distributions(name="torch", path=sys.path + _outside_isolation()):
        return [Path(str(found.locate_file("torch")))]
    return []


def minor_version(folder: Path) -> str:
    """Ends the process with a message if it is not supported."""
    version = re.findall(r"__version__ = '(.+)'", (folder / "version.py").read_text())[0]
    try:
        return str(_VERSIONS["minor_version"](version))
    except ImportError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    folders = find() or sys.exit("PyTorch is not installed.")
    print(";".join(f"{minor_version(folder)};{folder}" for folder in folders))
