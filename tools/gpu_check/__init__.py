"""Tests and times Lazuli on a GPU, with the installed packages and no network."""
