import os
import tempfile

# The interpreter would hide a wrong lowering. Tests of the other tiers start their own process.
os.environ.setdefault("XLA_TIER", "compiled")
_cache = tempfile.TemporaryDirectory()
os.environ.setdefault("XLA_PERSISTENT_CACHE_PATH", _cache.name)

import pytest  # noqa: E402
import torch  # noqa: E402

import torch_xla  # noqa: E402


@pytest.fixture(autouse=True)
def _fresh_step():
    """Each test starts with a seed, no pending work and no counts."""
    torch.manual_seed(0)
    torch_xla.sync(wait=True)
    torch_xla.debug.metrics.clear_all()
