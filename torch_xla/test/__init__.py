"""Helpers that the example programs of PyTorch/XLA use."""
