"""Parts of PyTorch that would work on the device, but look it up in a list of their own."""

import multiprocessing.reduction
from typing import Any

import torch
import torch.multiprocessing.reductions

from torch_xla import _XLAC
from torch_xla._compat.wrapping import Function, wrap
from torch_xla._core import imports


def _new(original: Function, tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    """`SparseAdam` makes its sparse tensors so."""
    if not (tensor.device.type == "xla" and tensor.is_sparse):
        return original(tensor, *args, **kwargs)
    make: Function = torch.sparse_coo_tensor
    if args and isinstance(args[0], torch.Tensor):
        return make(*args, device=tensor.device, check_invariants=False)
    on_host = make((0,), dtype=tensor.dtype, device="cpu", check_invariants=False)
    return original(on_host, *args, **kwargs).to(tensor.device)


def _map_on_host(original: Function, tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    """`apply_`, `map_` and `map2_` call Python for each element."""
    if tensor.device.type != "xla":
        return original(tensor, *args, **kwargs)
    args, kwargs = torch.utils._pytree.tree_map_only(torch.Tensor, torch.Tensor.cpu, (args, kwargs))
    return tensor.copy_(original(tensor.cpu(), *args, **kwargs))


def _let_flex_attention_run(module: Any) -> None:
    def validate(original: Function, query: torch.Tensor, key: Any, value: Any) -> None:
        if query.device.type != "xla":
            original(query, key, value)

    wrap("_validate_device", validate, module, is_checked=False)


def _give_fakes_an_index(module: Any) -> None:
    """Otherwise `torch.compile` takes "xla" and "xla:0" for two devices."""

    def make(original: Function, *args: Any, **kwargs: Any) -> Any:
        fake = original(*args, **kwargs)
        if fake.fake_device.type == "xla" and fake.fake_device.index is None:
            fake.fake_device = torch.device("xla", _XLAC._current_device())
        return fake

    wrap("__new__", make, module.FakeTensor, is_checked=False)


def _move_constants(block: Any, device: torch.device) -> None:
    for node in block.nodes():
        is_constant = node.kind() == "prim::Constant" and node.hasAttribute("value")
        if is_constant and node.kindOf("value") == "t":
            node.t_("value", node.t("value").to(device))
        for inner in node.blocks():
            _move_constants(inner, device)


def _move_script(script: Any, device: torch.device) -> None:
    from torch.jit._recursive import wrap_cpp_module

    copies: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}  # which keeps ties

    def moved(tensor: torch.Tensor) -> torch.Tensor:
        copy = tensor.detach().to(device).requires_grad_(tensor.requires_grad)
        return copies.setdefault(id(tensor), (tensor, copy))[1]

    for module in wrap_cpp_module(script).modules():
        for name in module._concrete_type.get_attributes():
            value = module._c.getattr(name)
            if any(map(torch.is_tensor, torch.utils._pytree.tree_leaves(value))):
                module._c.setattr(
                    name, torch.utils._pytree.tree_map_only(torch.Tensor, moved, value)
                )
        for method in module._c._method_names():
            _move_constants(module._c._get_method(method).graph, device)


def _load_script(original: Function, unit: Any, source: Any, device: Any, *more: Any) -> Any:
    if device is None:
        try:
            return original(unit, source, device, *more)
        except RuntimeError as error:
            if "however got xla" not in str(error).lower():
                raise
            # It was saved from the device.
            unit, device = torch._C.CompilationUnit(), torch.device("xla")
    if device.type != "xla":
        return original(unit, source, device, *more)
    script = original(unit, source, torch.device("cpu"), *more)
    _move_script(script, device)
    return script


def _arrive(contents: Any, index: int) -> torch.UntypedStorage:
    device = torch.device("xla", index if index < _XLAC._device_count() else 0)
    return torch.from_numpy(contents).to(device).untyped_storage()


def _send(storage: torch.UntypedStorage) -> Any:
    """Another process gets a copy, as devices share no memory."""
    if storage.device.type != "xla":
        return torch.multiprocessing.reductions.reduce_storage(storage)
    contents = torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage.cpu()).numpy()
    return _arrive, (contents, storage.device.index)


def _rebuild_buckets_first(original: Function, self: Any, *args: Any, **kwargs: Any) -> Any:
    """Once, before its second step, DDP has the replicas agree on an order, and reads that."""
    if self.device_type == "xla" and torch.is_grad_enabled() and not self._has_rebuilt_buckets:
        was_full = _XLAC._exchange_full_graph(False)
        try:
            return original(self, *args, **kwargs)
        finally:
            _XLAC._exchange_full_graph(was_full)
    return original(self, *args, **kwargs)


def install() -> None:
    wrap("new", _new, torch.Tensor, is_checked=False)
    for name in ("apply_", "map_", "map2_"):
        wrap(name, _map_on_host, torch.Tensor, is_checked=False)
    for name in ("import_ir_module", "import_ir_module_from_buffer"):
        wrap(name, _load_script, torch._C, is_checked=False)
    wrap("_pre_forward", _rebuild_buckets_first, torch.nn.parallel.DistributedDataParallel)
    multiprocessing.reduction.register(torch.UntypedStorage, _send)
    imports.after_import("torch._subclasses.fake_tensor", _give_fakes_an_index)
    imports.after_import("torch.nn.attention.flex_attention", _let_flex_attention_run)
