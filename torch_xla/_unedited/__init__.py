"""Running a script that was written for another device: `python -m torch_xla run`."""
