"""Without a GPU, CUDA's autocast and scaler turn off, unless `torch_xla` is installed."""

import torch


def install() -> None:
    """That exception is for a PyTorch/XLA whose tensors obey CUDA's autocast. Ours do not."""
    torch.cuda.amp.common.amp_definitely_not_available = lambda: not torch.cuda.is_available()
