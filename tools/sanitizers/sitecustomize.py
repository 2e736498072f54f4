"""Makes each Python process that a test starts import the instrumented extension module."""

import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec


class _Finder:
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != "torch_xla._XLAC":
            return None
        return importlib.util.spec_from_file_location(name, os.environ["LAZULI_SANITIZED_MODULE"])


sys.meta_path.insert(0, _Finder())
