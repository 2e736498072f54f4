"""Whatever a script asks of CUDA goes to another device.

Only the script is told that CUDA is there. A library would go on to use its kernels.
"""

import functools
import inspect
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist

from torch_xla._compat import unedited as compat
from torch_xla._compat.wrapping import Function, wrap
from torch_xla._core import callers, imports, torch_module
from torch_xla._distributed import replicas

_SAME_ON_XLA = """current_device device_count set_device synchronize get_device_name empty_cache
    manual_seed manual_seed_all seed seed_all initial_seed get_rng_state set_rng_state
    get_rng_state_all set_rng_state_all current_stream default_stream set_stream stream
    memory_allocated max_memory_allocated mem_get_info is_bf16_supported is_available
    is_initialized"""


class Script:
    """What is known of the script so far."""

    target = "xla"
    chooses_devices = False  # then nothing is moved for it


def translated(device: Any) -> Any:
    if type(device) is int:
        device = f"cuda:{device}"
    if not isinstance(device, str | torch.device):
        return device
    kind, _, index = str(device).partition(":")
    if kind != "cuda":
        return device
    Script.chooses_devices = True
    has_several = Script.target == "xla" and replicas.place().size == 1
    return f"xla:{index}" if index and has_several else Script.target


def with_translated_device(original: Function, *args: Any, **kwargs: Any) -> Any:
    if "device" in kwargs:
        kwargs["device"] = translated(kwargs["device"])
    kwargs.pop("pin_memory", None)
    return original(*args, **kwargs)


def _to(original: Function, tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    if args and not isinstance(args[0], torch.dtype):
        args = translated(args[0]), *args[1:]
    elif "device" in kwargs:
        kwargs["device"] = translated(kwargs["device"])
    return original(tensor, *args, **kwargs)


def _cuda(
    _: Function,
    tensor: torch.Tensor,
    device: Any = None,
    non_blocking: bool = False,
    **options: Any,
) -> Any:
    return tensor.to(translated("cuda" if device is None else device), **options)


def _load(original: Function, f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
    return original(f, translated(map_location), *args, **kwargs)


def _restore(storage: Any, location: str) -> Any:
    if not location.startswith("cuda"):
        return None
    return torch.serialization.default_restore_location(storage, translated(location))


def _loader(original: Function, loader: Any, *args: Any, **kwargs: Any) -> None:
    original(loader, *args, **kwargs)
    loader.pin_memory = False


def _kind(device_type: str) -> str:
    """A script that chooses no device means by "cpu" the one that its model is on."""
    means_ours = device_type == "cuda" or (device_type == "cpu" and not Script.chooses_devices)
    return "xla" if means_ours else device_type


def _autocast(
    original: Function, self: Any, device_type: str, dtype: Any = None, *args: Any, **kwargs: Any
) -> None:
    if dtype is None and device_type == "cuda":
        dtype = torch.get_autocast_dtype("cuda")
    original(self, _kind(device_type), dtype, *args, **kwargs)


def _scaler(original: Function, self: Any, device: str = "cuda", *args: Any, **kwargs: Any) -> None:
    original(self, _kind(device), *args, **kwargs)


def _under_autocast(original: Function, *args: Any, device_type: str, **kwargs: Any) -> Any:
    return original(*args, device_type=_kind(device_type), **kwargs)


def _answer(ours: Function, original: Function, *args: Any, **kwargs: Any) -> Any:
    if not callers.is_called_by_user():
        return original(*args, **kwargs)
    given = inspect.signature(ours).bind(*args, **kwargs)
    if "device" in given.arguments:
        given.arguments["device"] = translated(given.arguments["device"])
    return ours(*given.args, **given.kwargs)


def _properties(device: Any = None) -> SimpleNamespace:
    name, total = torch_module.get_device_name(device), torch_module.mem_get_info(device)[1]
    return SimpleNamespace(name=name, total_memory=total, major=8, minor=0, multi_processor_count=1)


def _is_cuda(tensor: torch.Tensor) -> bool:
    return tensor.device.type == "xla" and callers.is_called_by_user(depth=1)


def _process_group(original: Function, backend: Any = None, *args: Any, **kwargs: Any) -> Any:
    if backend == "nccl":
        import torch_xla.distributed.xla_backend  # noqa: F401

        backend, kwargs["device_id"] = "xla", None
    return original(backend, *args, **kwargs)


def _data_parallel(
    original: Function,
    self: Any,
    module: Any,
    device_ids: Any = None,
    output_device: Any = None,
    *args: Any,
    **kwargs: Any,
) -> None:
    original(self, module, None, None, *args, **kwargs)


def _translate_device_maps(module: Any) -> None:
    def load(original: Function, cls: type, *args: Any, **kwargs: Any) -> Any:
        wish = kwargs.get("device_map")
        device = translated("cuda" if wish == "auto" else wish)
        if device is wish:
            return original(cls, *args, **kwargs)
        return original(cls, *args, **kwargs | {"device_map": None}).to(device)

    holder = SimpleNamespace(load=module.PreTrainedModel.from_pretrained.__func__)
    wrap("load", load, holder, is_checked=False)
    module.PreTrainedModel.from_pretrained = classmethod(holder.load)


class _IsAnyGenerator(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _RealGenerator)


_RealGenerator = torch.Generator


class _Generator(metaclass=_IsAnyGenerator):
    """The CPU's generators serve the device too."""

    def __new__(cls, device: Any = "cpu") -> Any:
        return _RealGenerator(device if translated(device) is device else "cpu")


def _answer_for_cuda() -> None:
    answers: dict[str, Function] = {
        name: getattr(torch_module, name) for name in _SAME_ON_XLA.split()
    }
    answers |= {
        "memory_reserved": torch_module.memory_allocated,
        "max_memory_reserved": torch_module.max_memory_allocated,
        "reset_peak_memory_stats": lambda device=None: None,
        "get_device_properties": _properties,
        "get_device_capability": lambda device=None: (8, 0),  # scripts ask it to choose bfloat16
    }
    for name, ours in answers.items():
        wrap(name, functools.partial(_answer, ours), torch.cuda, is_checked=False)
    setattr(torch.cuda, "Stream", torch_module.Stream)  # noqa: B010
    setattr(torch.cuda, "Event", torch_module.Event)  # noqa: B010
    setattr(torch.Tensor, "is_cuda", property(_is_cuda))  # noqa: B010
    wrap("__init__", _autocast, torch.amp.autocast)
    wrap("__init__", _scaler, torch.amp.GradScaler)
    for name in ("custom_fwd", "custom_bwd"):
        wrap(name, _under_autocast, torch.amp, torch.amp.autocast_mode)
    wrap("init_process_group", _process_group, dist)


def install(target: str) -> None:
    Script.target = target
    compat.wrap_factories(with_translated_device)
    compat.translate_default_device(translated)
    for name in ("new_empty", "new_zeros", "new_ones", "new_full", "new_tensor"):
        wrap(name, with_translated_device, torch.Tensor, is_checked=False)
    wrap("to", _to, torch.Tensor, is_checked=False)
    wrap("cuda", _cuda, torch.Tensor, is_checked=False)
    wrap("pin_memory", lambda _, tensor, *args, **kwargs: tensor, torch.Tensor, is_checked=False)
    wrap("load", _load, torch)
    wrap("__init__", _loader, torch.utils.data.DataLoader)
    wrap("__init__", _data_parallel, torch.nn.parallel.DistributedDataParallel)
    setattr(torch, "Generator", _Generator)  # noqa: B010
    torch.serialization.register_package(19, lambda storage: None, _restore)
    imports.after_import("transformers.modeling_utils", _translate_device_maps)
    if target == "xla":
        _answer_for_cuda()
    else:
        wrap(
            "synchronize",
            functools.partial(_answer, lambda device=None: None),
            torch.cuda,
            is_checked=False,
        )
