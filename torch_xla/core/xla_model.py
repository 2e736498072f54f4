"""The functions that scripts know as `xm`."""

import contextlib
import functools
import os
import time
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any, TypedDict

import torch
from torch.types import FileLike

from torch_xla import _XLAC
from torch_xla._core import devices as _devices
from torch_xla._core import nested as _nested
from torch_xla._core import steps as _steps
from torch_xla._core import torch_module as _torch_module
from torch_xla._distributed import shards as _shards
from torch_xla._distributed.collectives import (  # noqa: F401
    REDUCE_AND,
    REDUCE_MAX,
    REDUCE_MIN,
    REDUCE_MUL,
    REDUCE_OR,
    REDUCE_SUM,
    _fetch_gradients,
    all_gather,
    all_reduce,
    all_to_all,
    broadcast_master_param,
    collective_broadcast,
    collective_permute,
    get_local_ordinal,
    get_ordinal,
    is_master_ordinal,
    master_print,
    mesh_reduce,
    optimizer_step,
    reduce_gradients,
    reduce_scatter,
    rendezvous,
    set_replication,
    xla_rendezvous,
    xrt_world_size,
)


def xla_device(n: int | None = None, devkind: str | None = None) -> torch.device:
    return _devices.device(n)


def mark_step(wait: bool = False, reset_scope: bool = True) -> None:
    _steps.sync(wait, reset_scope)


def wait_device_ops(devices: Sequence[_devices.DeviceLike] = ()) -> None:
    """Waits for the work that has been launched, by default on all devices."""
    for device in devices or _devices.devices():
        _XLAC._wait(_devices.index_of(device))


def is_xla_tensor(tensor: torch.Tensor) -> bool:
    return _nested.is_on_xla(tensor)


def get_xla_supported_devices(max_devices: int | None = None) -> list[str]:
    return [str(device) for device in _devices.devices()[:max_devices]]


def xla_real_devices(devices: Sequence[_devices.DeviceLike] | None = None) -> list[str]:
    """The hardware behind the devices, by default all, such as `'CPU:0'`."""
    real = _devices.real_devices()
    return [real[_devices.index_of(device)] for device in devices] if devices else real


def xla_device_hw(device: _devices.DeviceLike) -> str:
    """Such as `'CPU'`."""
    return xla_real_devices([device])[0].rpartition(":")[0]


def xla_device_kind(device: _devices.DeviceLike = None) -> str:
    """The plugin's name for the model of the device, such as `'cpu'` or `'TPU v5 lite'`."""
    return _XLAC._device_kind(_devices.index_of(device))


def unlazy(tensors: Sequence[torch.Tensor]) -> None:
    """Computes the tensors, with all else that this thread has pending, and waits."""
    for device in {tensor.device for tensor in tensors if is_xla_tensor(tensor)}:
        _torch_module.synchronize(device)


def add_step_closure(
    closure: Callable[..., object], args: Sequence[Any] = (), run_async: bool = False
) -> None:
    """Calls `closure(*args)` after the next sync, when reading a tensor no longer cuts the step.

    With `run_async` it runs on another thread, in order, and its error is raised by a later sync.
    """
    _steps.after_sync(functools.partial(closure, *args), run_async)


def _maybe_convert_to_cpu(data: Any, convert: bool = True) -> Any:
    """Private in name only: transformers, accelerate and Lightning call it."""
    unlazy(_nested.find(data, _nested.is_on_xla))
    return _nested.to_host(data) if convert else data


def save(
    data: Any, file_or_path: FileLike, master_only: bool = True, global_master: bool = False
) -> None:
    """`torch.save` with the tensors moved to the CPU. All replicas call it; the master writes."""
    _shards.require_all_saved(data, master_only, global_master)
    writes = not master_only or is_master_ordinal(local=not global_master)
    data = _maybe_convert_to_cpu(data, convert=writes)
    if writes:
        torch.save(data, file_or_path)


def send_cpu_data_to_device(
    datas: Any, device: _devices.DeviceLike, input_sharding: Any = None
) -> Any:
    """Uploads the CPU tensors in nested data. A bare tensor comes back in a list."""
    uploaded = _nested.to_device(datas, _devices.resolved(device))
    _nested.apply_sharding(uploaded, input_sharding)
    return [uploaded] if isinstance(uploaded, torch.Tensor) else uploaded


def do_on_ordinals(
    target: Callable[..., Any], data: Sequence[Any] = (), ordinals: Container[int] = (0,)
) -> Any:
    """Calls `target(*data)` on those replicas, with the tensors on the CPU. All wait for them."""
    is_chosen = get_ordinal() in ordinals
    data = _maybe_convert_to_cpu(data, convert=is_chosen)
    result = target(*data) if is_chosen else None
    rendezvous("do_on_ordinals")
    return result


class ToXlaTensorArena:
    """Replaces what `select_fn` accepts in nested data, with one call of `convert_fn` on a list."""

    def __init__(
        self, convert_fn: Callable[[list[Any]], Sequence[Any]], select_fn: Callable[[Any], bool]
    ) -> None:
        self._convert, self._select = convert_fn, select_fn

    def transform(self, inputs: Any) -> Any:
        found = _nested.find(inputs, self._select)
        made = dict(zip(map(id, found), self._convert(found) if found else (), strict=True))
        return _nested.replace(inputs, self._select, lambda value: made[id(value)])


def get_rng_state(device: _devices.DeviceLike = None) -> int:
    """The whole state of the device's generator. It fits an int64."""
    return int(_torch_module.get_rng_state(device).view(torch.int64))


def set_rng_state(seed: int, device: _devices.DeviceLike = None) -> None:
    state = torch.tensor([int(seed) % 2**64], dtype=torch.uint64, device="cpu")
    _torch_module.set_rng_state(state.view(torch.uint8), device)


@contextlib.contextmanager
def fork_rng(device: _devices.DeviceLike = None, enabled: bool = True) -> Iterator[None]:
    """Puts the device's generator back as it was when the block ends."""
    index = _devices.index_of(device)
    state = get_rng_state(index)
    try:
        yield
    finally:
        if enabled:
            set_rng_state(state, index)


def get_stablehlo(tensors: Sequence[torch.Tensor] | None = None) -> str:
    """The pending program that computes the tensors; by default, what a sync would run."""
    return _XLAC._get_xla_tensors_hlo(tensors or [])


def get_stablehlo_bytecode(tensors: Sequence[torch.Tensor] | None = None) -> bytes:
    """The same as a portable artifact, which has StableHLO's guarantee of compatibility."""
    from torch_xla._compile.export import artifacts

    return artifacts.from_text(get_stablehlo(tensors))


def optimization_barrier_(tensors: Sequence[torch.Tensor]) -> None:
    """Keeps the compiler from fusing, merging or moving work on these tensors across this point."""
    if tensors:
        with torch.no_grad():
            torch.ops.lazuli.barrier_(list(tensors))


class MemoryInfo(TypedDict):
    bytes_used: int
    bytes_limit: int
    peak_bytes_used: int
    kb_free: int  # these two are the older names, which Lightning reads
    kb_total: int


def get_memory_info(device: _devices.DeviceLike = None) -> MemoryInfo:
    """The memory of computed tensors, once launched work has ended. Pending tensors have none yet.

    The peak includes the scratch memory of programs. On the CPU, the limit is the usable memory.
    """
    wait_device_ops([device])
    used, peak, limit = _XLAC._memory_use(_devices.index_of(device))
    limit = limit or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return MemoryInfo(
        bytes_used=used,
        bytes_limit=limit,
        peak_bytes_used=peak,
        kb_free=(limit - used) // 1024,
        kb_total=limit // 1024,
    )


class RateTracker:
    """Items per second. In `rate`, earlier calls of `add` weigh `smooth_factor` (0.4) together."""

    def __init__(self, smooth_factor: float | None = None) -> None:
        preset = float(os.environ.get("RATE_TRACKER_SMOOTHING", "0.4"))
        self._smoothing = preset if smooth_factor is None else smooth_factor
        self._started = self._last_added = time.perf_counter()
        self._total = 0.0
        self._rate: float | None = None

    def add(self, count: float) -> None:
        now = time.perf_counter()
        latest = count / max(now - self._last_added, 1e-9)
        earlier = latest if self._rate is None else self._rate
        self._rate = self._smoothing * earlier + (1 - self._smoothing) * latest
        self._total += count
        self._last_added = now

    def rate(self) -> float:
        return self._rate or 0.0

    def global_rate(self) -> float:
        """Since the tracker was made."""
        return self._total / max(time.perf_counter() - self._started, 1e-9)
