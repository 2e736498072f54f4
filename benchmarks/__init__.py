"""Whole training and inference steps, timed under eager PyTorch, Inductor and the xla device."""
