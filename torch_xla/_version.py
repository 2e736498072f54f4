"""The public part of the version is that of the newest PyTorch that is supported."""

__version__ = "2.14.0+lazuli.2"
