"""One program on many devices, known as `xs`: say how a few tensors are split, and XLA follows."""
