"""The private functions of PyTorch that we wrap, for want of a hook.

Each wrapper leaves other devices as they were.
"""

import functools
import operator
import sys
from collections import OrderedDict
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from torch_xla import _XLAC, _imports, _timeline, _torch_module
from torch_xla._uncompiled import skip_frames_of

_Function = Callable[..., Any]


def _wrap(name: str, wrapper: _Function, *owners: object) -> None:
    """Replaces `name` in each owner by `wrapper`, which gets the original as its first argument."""
    original = getattr(owners[0], name)

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    for function in (wrapped, wrapper):
        skip_frames_of(function, and_callees=False)
    for owner in owners:
        setattr(owner, name, wrapped)


def _backward_on_this_thread(original: _Function, *args: Any, **kwargs: Any) -> Any:
    """A step is then recorded by one thread, and the engine needs no queue for our devices."""
    if not _XLAC._started():
        return original(*args, **kwargs)
    with torch.autograd.set_multithreading_enabled(False):
        return original(*args, **kwargs)


def _seed_too(original: _Function, seed: int) -> None:
    original(seed)
    _torch_module.manual_seed_all(seed)


def _with_xla(original: _Function) -> list[str]:
    return [*original(), "xla"]


def _is_plain_xla(tensor: torch.Tensor) -> bool:
    dispatches = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    return tensor.device.type == "xla" and not dispatches


def _copy_storage(storage: torch.UntypedStorage, device: torch.device) -> torch.UntypedStorage:
    copy = torch.empty(storage.nbytes(), dtype=torch.uint8, device=device).untyped_storage()
    copy.copy_(storage)
    return copy


def _clone_storage(original: _Function, storage: torch.UntypedStorage) -> Any:
    is_xla = storage.device.type == "xla"
    return _copy_storage(storage, storage.device) if is_xla else original(storage)


def _resize_storage(original: _Function, storage: Any, size: int) -> Any:
    if storage.device.type != "xla":
        return original(storage, size)
    resized, old, nothing = (
        torch.empty(count, dtype=torch.uint8, device=storage.device) for count in (size, 0, 0)
    )
    if kept := min(size, storage.nbytes()):
        resized[:kept] = old.set_(storage)[:kept]
    for other in (nothing, resized):  # PyTorch swaps only if one of the two is empty
        storage._swap_data_ptr_(other.untyped_storage())
    return storage


def _write_from_host(original: _Function, storage: torch.UntypedStorage, *args: Any) -> Any:
    """`pickle` and the legacy file format reach for a storage's memory by its address."""
    return original(storage.cpu() if storage.device.type == "xla" else storage, *args)


def _read_through_host(original: _Function, storage: torch.UntypedStorage, *args: Any) -> Any:
    if storage.device.type != "xla":
        return original(storage, *args)
    return storage.copy_(original(torch.UntypedStorage(storage.nbytes()), *args))


def _reduce_with_storage(original: _Function, tensor: torch.Tensor, protocol: int) -> Any:
    """As for the CPU, so that views, ties and `requires_grad` survive `torch.save`."""
    if not _is_plain_xla(tensor):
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
    original: _Function, tensor: torch.Tensor, memo: dict[Any, Any]
) -> torch.Tensor:
    """PyTorch clones each xla tensor by itself; on the CPU, copies of views still share."""
    is_new = id(tensor) not in memo
    _XLAC._settle_sizes(tensor)
    if is_new and _is_plain_xla(tensor) and type(tensor) is not torch.Tensor and tensor.is_leaf:
        return _deepcopy_subclass(tensor, memo)
    copy: torch.Tensor = original(tensor, memo)
    if is_new and _is_plain_xla(tensor) and not tensor.is_conj() and not tensor.is_neg():
        storages, key = memo.setdefault("torch_xla", {}), _XLAC._xla_get_tensor_id(tensor)
        with torch.no_grad():
            if key not in storages:
                count = tensor.untyped_storage().nbytes() // tensor.element_size()
                is_whole = tensor.is_contiguous() and tensor.numel() == count
                whole = copy if is_whole else tensor.as_strided((count,), (1,), 0).clone()
                storages[key] = whole.untyped_storage(), tensor  # which keeps the key in use
            copy.set_(storages[key][0], tensor.storage_offset(), tensor.size(), tensor.stride())
    return copy


def _compile_without_inductor(
    original: _Function, backend: object, graph: Any, inputs: list[Any], **options: Any
) -> Any:
    """Inductor, the default of `torch.compile`, writes no code for our device."""
    values = [*inputs, *(node.meta.get("example_value") for node in graph.graph.nodes)]
    if any(isinstance(value, torch.Tensor) and value.device.type == "xla" for value in values):
        return torch._dynamo.lookup_backend("openxla")(graph, inputs)
    return original(backend, graph, inputs, **options)


def _hold_back_recomputation(original: _Function, *args: Any) -> Any:
    """`original` gives the inputs from which a checkpointed function is about to run again.

    XLA would merge that run with the first, or do it early, and keep the values either way.
    """
    inputs = original(*args)
    if _XLAC._is_capturing():  # a scan recomputes in a loop of its own, which is barrier enough
        return inputs
    held = [
        tensor
        for tensor in tree_leaves(inputs)
        if isinstance(tensor, torch.Tensor)
        and _is_plain_xla(tensor)
        and tensor.is_floating_point()
        and not torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        and 0 not in tensor.stride()
    ]
    if held := [tensor for tensor in held if tensor.requires_grad] or held:
        held = [tensor for tensor in held if tensor.device == held[0].device]
        with torch.no_grad():
            torch.ops.lazuli.barrier_(held, _XLAC._latest_result(held[0].device.index))
    return inputs


def _patch_checkpointing(module: Any) -> None:
    _wrap("detach_variable", _hold_back_recomputation, module)
    _wrap("get_inputs", _hold_back_recomputation, module._CheckpointFrame)


def _dlpack_of_copy(original: _Function, tensor: torch.Tensor, **options: Any) -> Any:
    if tensor.device.type != "xla":
        return original(tensor, **options)
    if options.pop("copy", None) is False:
        raise BufferError("An xla tensor cannot share its memory. Allow a copy.")
    return original(tensor.cpu(), **options)


def _dlpack_device_of_copy(original: _Function, tensor: torch.Tensor) -> Any:
    is_xla = tensor.device.type == "xla"
    return (torch.utils.dlpack.DLDeviceType.kDLCPU, 0) if is_xla else original(tensor)


def _is_bounded(value: object) -> bool:
    node = getattr(value, "node", None)
    return isinstance(node, torch._C._SymNode) and _XLAC._is_our_symbol(node)  # type: ignore[attr-defined]


def _as_integer(name: str, operation: Callable[..., Any]) -> None:
    """Makes a method of `SymInt` work on a bounded size as it does on its real value."""
    original = getattr(torch.SymInt, name, None)

    def method(self: torch.SymInt, *others: Any) -> Any:
        if not _is_bounded(self):
            return NotImplemented if original is None else original(self, *others)
        if any(isinstance(other, torch.Tensor) for other in others):
            return NotImplemented  # the tensor's own method needs no cut
        return operation(int(self), *others)

    setattr(torch.SymInt, name, method if original is None else functools.wraps(original)(method))


def _reflected(operation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda size, other: operation(other, size)


def _get_wrapped_number(placeholder: torch.Tensor) -> Any:
    if "_wrapped_number" not in placeholder.__dict__:
        raise AttributeError("_wrapped_number")
    return placeholder.__dict__["_wrapped_number"]


def _set_wrapped_number(placeholder: torch.Tensor, symbol: Any) -> None:
    """For `tensor / size`, PyTorch makes a tensor of a meaningless number and sets this on it."""
    if not _is_bounded(symbol):
        placeholder.__dict__["_wrapped_number"] = symbol
    elif isinstance(symbol, torch.SymInt) and not torch._C._len_torch_dispatch_stack():
        _XLAC._wrap_size(placeholder, symbol)
    else:
        with torch._C._DisableTorchDispatch():
            placeholder.fill_(int(symbol))


def _patch_symbolic_sizes() -> None:
    torch.Tensor._wrapped_number = property(_get_wrapped_number, _set_wrapped_number)  # type: ignore[attr-defined]
    _as_integer("__sym_float__", float)
    _as_integer("__hash__", hash)
    _as_integer("__abs__", abs)
    _as_integer("__format__", format)
    _as_integer("__reduce_ex__", lambda size, _: (int, (size,)))
    for name in ("truediv", "pow", "lshift", "rshift", "and", "or", "xor"):
        operation = getattr(operator, f"__{name}__")
        _as_integer(f"__{name}__", operation)
        _as_integer(f"__r{name}__", _reflected(operation))


def apply() -> None:
    _wrap("__call__", _compile_without_inductor, torch._TorchCompileInductorWrapper)
    _wrap("_engine_run_backward", _backward_on_this_thread, torch.autograd.graph, torch.autograd)
    _wrap("_seed_custom_device", _seed_too, torch.random)
    _wrap("_reduce_ex_internal", _reduce_with_storage, torch.Tensor)
    _wrap("__deepcopy__", _deepcopy_sharing_storage, torch.Tensor)
    _wrap("clone", _clone_storage, torch.UntypedStorage)
    _wrap("resize_", _resize_storage, torch.UntypedStorage)
    _wrap("_write_file", _write_from_host, torch.UntypedStorage)
    _wrap("_set_from_file", _read_through_host, torch.UntypedStorage)
    torch.serialization.register_package(88, _tag, _restore)
    optimizers = sys.modules["torch.optim.optimizer"]
    _wrap("_get_fused_kernels_supported_devices", _with_xla, optimizers)
    # Optimizers then loop over their parameters in C++, which halves the time to record them.
    foreach_users = torch.utils._foreach_utils, optimizers
    _wrap("_get_foreach_kernels_supported_devices", _with_xla, *foreach_users)
    _wrap("__dlpack__", _dlpack_of_copy, torch.Tensor)
    _wrap("__dlpack_device__", _dlpack_device_of_copy, torch.Tensor)
    _wrap("_start_trace", _timeline.join_torch_profiler, torch.autograd.profiler.profile)
    _wrap("__exit__", _timeline.leave_torch_profiler, torch.autograd.profiler.profile)
    _patch_symbolic_sizes()
    _imports.after_import("torch.utils.checkpoint", _patch_checkpointing)
