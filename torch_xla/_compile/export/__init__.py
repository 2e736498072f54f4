"""The parts of `torch_xla.stablehlo`."""
