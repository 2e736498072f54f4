"""The older, lower-level API."""
