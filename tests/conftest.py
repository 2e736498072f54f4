import os
import tempfile

# The interpreter would hide a wrong lowering. Tests of the other tiers start their own process.
os.environ.setdefault("XLA_TIER", "compiled")
_cache = tempfile.TemporaryDirectory()
os.environ.setdefault("XLA_PERSISTENT_CACHE_PATH", _cache.name)

import pytest  # noqa: E402
import torch  # noqa: E402

import torch_xla  # noqa: E402
from tests.support import ON_ACCELERATOR  # noqa: E402


def pytest_runtest_setup(item):
    if ON_ACCELERATOR and item.get_closest_marker("cpu_plugin"):
        pytest.skip("needs the CPU plugin")


@pytest.fixture(autouse=True)
def _fresh_step():
    """Each test starts with a seed, no pending work and no counts."""
    torch.manual_seed(0)
    torch_xla.sync(wait=True)
    torch_xla.debug.metrics.clear_all()
