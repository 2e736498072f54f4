"""Compares the device with the CPU on OpInfo, PyTorch's own database of operators.

`python -m tests.opinfo --help` describes the sweep; pytest runs a seeded slice of it.
"""
