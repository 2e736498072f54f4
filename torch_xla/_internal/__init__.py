"""Private in PyTorch/XLA too, but Lightning imports it."""
