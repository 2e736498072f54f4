"""The private names of PyTorch that the rest of the package uses."""

import torch
from torch.utils._pytree import tree_leaves

__all__ = ["is_functorch_wrapped", "tree_leaves"]

is_functorch_wrapped = torch._C._functorch.is_functorch_wrapped_tensor
