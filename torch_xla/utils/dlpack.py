"""Exchanging tensors with other libraries.

Both directions copy: the memory of an xla tensor moves from step to step, so it cannot be shared.
"""

from typing import Any

import torch


def to_dlpack(xla_tensor: torch.Tensor) -> Any:
    """A DLPack capsule with the tensor's present values, in host memory."""
    if xla_tensor.device.type != "xla":
        raise ValueError(f"Expected an xla tensor, but got one on {xla_tensor.device}.")
    return xla_tensor.detach().resolve_conj().__dlpack__()


def from_dlpack(ext_tensor: Any) -> torch.Tensor:
    """A tensor on the default xla device, from a capsule or an object with `__dlpack__`."""
    return torch.from_dlpack(ext_tensor).to("xla")
