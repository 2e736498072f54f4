"""Compiling for an H100, on a machine that has no GPU."""
