"""scikit-build-core, asking only for what is missing: a build uses the PyTorch that is there."""

import os
import tomllib
from pathlib import Path
from typing import Any

import pytorch_folders
from scikit_build_core import build
from scikit_build_core.build import *  # noqa: F403 (the other hooks are used as they are)


def _dependency(name: str) -> str:
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    return str(next(each for each in project["dependencies"] if each.startswith(name)))


def _missing() -> list[str]:
    has_pytorch = [pytorch_folders.minor_version(folder) for folder in pytorch_folders.find()]
    needs = {"torch": not has_pytorch, "xla-cpu-pjrt": not os.environ.get("PJRT_HEADER")}
    return [_dependency(name) for name, is_needed in needs.items() if is_needed]


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:  # type: ignore[no-redef]
    return _missing() + build.get_requires_for_build_wheel(config_settings)


def get_requires_for_build_editable(config_settings: Any = None) -> list[str]:  # type: ignore[no-redef]
    return _missing() + build.get_requires_for_build_editable(config_settings)
