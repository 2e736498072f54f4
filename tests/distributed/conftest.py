import pytest

from tests.support import ON_ACCELERATOR


def pytest_runtest_setup():
    if ON_ACCELERATOR:
        pytest.skip("needs several devices of the CPU plugin")
