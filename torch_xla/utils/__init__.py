"""Checkpointing, files, DLPack and small helpers."""
