"""Saving, copying and exchanging tensors, for which PyTorch reaches for their memory."""

from collections import OrderedDict
from copy import deepcopy
from typing import Any

import torch

from torch_xla import _XLAC
from torch_xla._compat.wrapping import Function, wrap


def is_plain_xla(tensor: torch.Tensor) -> bool:
    dispatches = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    return tensor.device.type == "xla" and tensor.layout == torch.strided and not dispatches


def _copy_storage(storage: torch.UntypedStorage, device: torch.device) -> torch.UntypedStorage:
    copy = torch.empty(storage.nbytes(), dtype=torch.uint8, device=device).untyped_storage()
    copy.copy_(storage)
    return copy


def _clone_storage(original: Function, storage: torch.UntypedStorage) -> Any:
    is_xla = storage.device.type == "xla"
    return _copy_storage(storage, storage.device) if is_xla else original(storage)


def _resize_storage(original: Function, storage: Any, size: int) -> Any:
    if storage.device.type != "xla":
        return original(storage, size)
    resized = torch.empty(size, dtype=torch.uint8, device=storage.device)
    old = resized.new_empty(0).set_(storage)
    if kept := min(size, storage.nbytes()):
        resized[:kept] = old[:kept]
    _XLAC._swap_storage_contents(old, resized)
    return storage


def _write_from_host(original: Function, storage: torch.UntypedStorage, *args: Any) -> Any:
    """`pickle` and the legacy file format reach for a storage's memory by its address."""
    return original(storage.cpu() if storage.device.type == "xla" else storage, *args)


def _read_through_host(original: Function, storage: torch.UntypedStorage, *args: Any) -> Any:
    if storage.device.type != "xla":
        return original(storage, *args)
    return storage.copy_(original(torch.UntypedStorage(storage.nbytes()), *args))


def _reduce_with_storage(original: Function, tensor: torch.Tensor, protocol: int) -> Any:
    """As for the CPU, so that views, ties and `requires_grad` survive `torch.save`."""
    if not is_plain_xla(tensor):
        return original(tensor, protocol)
    _XLAC._settle_sizes(tensor)
    place = tensor.storage_offset(), tuple(tensor.size()), tensor.stride()
    state: tuple[Any, ...] = (*place, tensor.requires_grad, OrderedDict())
    bits = torch._utils.get_tensor_metadata(tensor)
    extra = (bits,) if bits else ()
    if tensor.dtype in torch.storage._new_dtypes():
        return torch._utils._rebuild_tensor_v3, (
            tensor.untyped_storage(),
            *state,
            tensor.dtype,
            *extra,
        )
    return torch._utils._rebuild_tensor_v2, (tensor._typed_storage(), *state, *extra)


def _tag(storage: Any) -> str | None:
    return str(storage.device) if storage.device.type == "xla" else None


def _restore(storage: Any, location: str) -> torch.UntypedStorage | None:
    return _copy_storage(storage, torch.device(location)) if location.startswith("xla") else None


def _deepcopy_subclass(tensor: torch.Tensor, memo: dict[Any, Any]) -> torch.Tensor:
    """PyTorch's clone of an xla tensor would lose the class."""
    with torch._C.DisableTorchFunctionSubclass():
        copy: torch.Tensor = deepcopy(tensor.detach(), memo).as_subclass(type(tensor))
        memo[id(tensor)] = copy.requires_grad_(tensor.requires_grad)
        copy.grad = deepcopy(tensor.grad, memo)
    torch._utils._set_obj_state(copy, deepcopy(torch._utils._get_obj_state(tensor) or {}, memo))
    return copy


def _deepcopy_sharing_storage(
    original: Function, tensor: torch.Tensor, memo: dict[Any, Any]
) -> torch.Tensor:
    """PyTorch clones each xla tensor by itself; on the CPU, copies of views still share."""
    is_new = id(tensor) not in memo
    _XLAC._settle_sizes(tensor)
    if is_new and is_plain_xla(tensor) and type(tensor) is not torch.Tensor and tensor.is_leaf:
        return _deepcopy_subclass(tensor, memo)
    copy: torch.Tensor = original(tensor, memo)
    if is_new and is_plain_xla(tensor) and not tensor.is_conj() and not tensor.is_neg():
        storages, key = memo.setdefault("torch", {}), tensor.untyped_storage()._cdata
        with torch.no_grad():
            if key not in storages:
                count = tensor.untyped_storage().nbytes() // tensor.element_size()
                is_whole = tensor.is_contiguous() and tensor.numel() == count
                whole = copy if is_whole else tensor.as_strided((count,), (1,), 0).clone()
                storages[key] = whole.untyped_storage()
            copy.set_(storages[key], tensor.storage_offset(), tensor.size(), tensor.stride())
    return copy


def _dlpack_of_copy(original: Function, tensor: torch.Tensor, **options: Any) -> Any:
    if tensor.device.type != "xla":
        return original(tensor, **options)
    if options.pop("copy", None) is False:
        raise BufferError("An xla tensor cannot share its memory. Allow a copy.")
    return original(tensor.cpu(), **options)


def _dlpack_device_of_copy(original: Function, tensor: torch.Tensor) -> Any:
    is_xla = tensor.device.type == "xla"
    return (torch.utils.dlpack.DLDeviceType.kDLCPU, 0) if is_xla else original(tensor)


def install() -> None:
    wrap("_reduce_ex_internal", _reduce_with_storage, torch.Tensor)
    wrap("__deepcopy__", _deepcopy_sharing_storage, torch.Tensor)
    wrap("__dlpack__", _dlpack_of_copy, torch.Tensor)
    wrap("__dlpack_device__", _dlpack_device_of_copy, torch.Tensor)
    wrap("clone", _clone_storage, torch.UntypedStorage)
    wrap("resize_", _resize_storage, torch.UntypedStorage)
    wrap("_write_file", _write_from_host, torch.UntypedStorage)
    wrap("_set_from_file", _read_through_host, torch.UntypedStorage)
    torch.serialization.register_package(88, _tag, _restore)
