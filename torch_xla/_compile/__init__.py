"""Tracing Python code into functions: loops, branches and exports."""
