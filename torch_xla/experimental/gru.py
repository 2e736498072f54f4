"""PyTorch/XLA replaces `nn.GRU` by its own. Here PyTorch's works as it is."""

from torch.nn import GRU

__all__ = ["GRU"]
