"""Devices, steps, start-up and exit: what every program uses."""
