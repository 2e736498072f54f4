import os
import re
import subprocess
import sys

import pytest

from tests.support import ROOT


@pytest.mark.cpu_plugin  # the GPU check has a slice of its own
@pytest.mark.parametrize("tier", ["compiled", "direct"])
def test_a_seeded_slice_of_the_sweep(tier):
    # In a process of its own, as importing OpInfo freezes PyTorch's global flags.
    done = subprocess.run(
        [sys.executable, "-m", "tests.opinfo", "--entries", "12"],
        cwd=ROOT,
        env={**os.environ, "XLA_TIER": tier},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    lowered = sum(map(int, re.findall(r"(\d+) lowered", done.stdout)))
    assert lowered >= 100, done.stdout
