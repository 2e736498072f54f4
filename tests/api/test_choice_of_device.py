"""Being installed overrules no program that uses accelerate, `Trainer` or Lightning."""

import importlib.util

import pytest

from tests.distributed.support import check_names, outcomes
from tests.support import run_script

pytestmark = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ("transformers", "accelerate", "lightning"))),
    reason="a framework is not installed",
)


@pytest.fixture(scope="module")
def choices(tmp_path_factory):
    return outcomes("choices", tmp_path_factory.mktemp("choices"), HF_HUB_OFFLINE="1")


@pytest.mark.cpu_plugin
@pytest.mark.parametrize("name", check_names("choices"))
def test_choice(choices, name):
    assert not choices[name], choices[name]


@pytest.mark.cpu_plugin
@pytest.mark.parametrize("first", ["torch_xla", "accelerate"])
def test_whoever_is_imported_first(tmp_path, first):
    source = f"""
        import {first}
        import accelerate, torch_xla, transformers

        transformers.set_seed(0)
        accelerate.utils.set_seed(0)
        arguments = transformers.TrainingArguments("out", use_cpu=True)
        assert arguments.device.type == "cpu" and arguments.parallel_mode.name == "NOT_PARALLEL"
        assert not torch_xla._XLAC._started()
        assert transformers.TrainingArguments("out").should_log
    """
    run_script(source, tmp_path)
