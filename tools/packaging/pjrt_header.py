"""Prints the folder of `pjrt_c_api.h`, which is all that the build needs of XLA."""

import os
import sys
from importlib.metadata import distributions
from pathlib import Path

NAME = "pjrt_c_api.h"


def folder() -> Path:
    if given := os.environ.get("PJRT_HEADER"):
        path = Path(given).resolve()
        path = path / NAME if path.is_dir() else path
        if path.name != NAME or not path.is_file():
            sys.exit(f"PJRT_HEADER is {given}, but that is no file called {NAME}.")
        return path.parent
    for plugin in distributions(name="xla-cpu-pjrt"):
        return Path(str(plugin.locate_file("xla_plugins/xla_cpu_pjrt/include")))
    sys.exit(f"The build needs {NAME}. Install xla-cpu-pjrt, or set PJRT_HEADER to the file.")


if __name__ == "__main__":
    print(folder())
