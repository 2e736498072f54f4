"""All that is private to PyTorch, or differs between its versions."""
