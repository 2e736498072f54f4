"""Compares the device with the CPU on OpInfo, PyTorch's own database of operators.

`python -m tests.opinfo --help` describes the sweep; pytest runs a seeded slice of it.
"""

import importlib.util
import sys
import types
import unittest

import torch

# Importing OpInfo would start CUDA, which the forked workers could then not use.
torch.cuda.is_available = lambda: False
torch.cuda.device_count = lambda: 0

# OpInfo imports this for a base class that the sweep does not use, and a GPU machine may lack it.
if "expecttest" not in sys.modules and importlib.util.find_spec("expecttest") is None:
    sys.modules["expecttest"] = types.SimpleNamespace(TestCase=unittest.TestCase)
