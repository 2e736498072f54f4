"""Fuzzers: random programs against the CPU, and damaged input for the readers.

A program is a list of Python statements. `writer` makes one from the `phrases`, `vetting` drops
each statement whose result the two devices need not agree on, and `machine` runs and compares.
"""
