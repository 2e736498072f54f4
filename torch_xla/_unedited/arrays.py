"""What leaves an unedited script: arrays for NumPy, and files that load without torch_xla."""

import weakref
from typing import Any

import torch

from torch_xla import _XLAC
from torch_xla._compat import unedited as compat
from torch_xla._compat.wrapping import Function, wrap

_weights: "weakref.WeakValueDictionary[int, torch.Tensor]" = weakref.WeakValueDictionary()


def keep_on_device(weight: torch.Tensor) -> None:
    if weight.device.type == "xla" and not weight.is_sparse:
        _weights[_XLAC._xla_get_tensor_id(weight)] = weight


def _numpy(original: Function, tensor: torch.Tensor, *, force: bool = False) -> Any:
    """An array shares its tensor's memory, so a tensor that can move to the CPU does."""
    if tensor.device.type != "xla" or force:
        return original(tensor, force=force)
    if tensor.layout != torch.strided or (tensor.requires_grad and torch.is_grad_enabled()):
        return original(tensor.cpu())  # which raises
    base = compat.base_of(tensor)
    is_weight = _XLAC._xla_get_tensor_id(tensor) in _weights
    is_alone = compat.holders_of_memory(tensor) == 1 + (base is not tensor)
    if (
        is_alone
        and not is_weight
        and not base.requires_grad
        and _XLAC._covers_storage(base)
        and base.dtype == tensor.dtype
    ):
        place = tensor.size(), tensor.stride(), tensor.storage_offset()
        base.data = base.cpu()
        tensor.data = base.as_strided(*place)
        return original(tensor)
    array = original(tensor.detach().cpu())
    array.flags.writeable = not is_weight  # a write would be lost
    return array


def install() -> None:
    wrap("numpy", _numpy, torch.Tensor, is_checked=False)
    torch.serialization.register_package(
        87.5,  # type: ignore[arg-type]  # priorities must differ, and whole ones may be taken
        lambda storage: "cpu" if storage.device.type == "xla" else None,
        lambda storage, location: None,
    )
