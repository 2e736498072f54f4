"""PJRT plugins: which one `PJRT_DEVICE` names, where its library is, and how it is set up."""

import importlib.metadata
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import torch.distributed as dist

from torch_xla import _XLAC
from torch_xla._core import cuda as _cuda
from torch_xla._distributed import replicas as _replicas
from torch_xla._distributed import spmd as _spmd

_Options = Mapping[str, bool | int | float | str | list[int]]


class DevicePlugin:
    """Describes a PJRT plugin. Only `library_path` has to be overridden."""

    def library_path(self) -> str:
        raise NotImplementedError(f"{type(self).__name__} does not define library_path().")

    def client_create_options(self) -> _Options:
        return {}

    def compile_options(self) -> _Options:
        """Flags of XLA for each compilation, unless the user overrides them."""
        return {}

    def physical_chip_count(self) -> int:
        """How many workers `torch_xla.launch` starts. It must not load the library."""
        return 1

    def host_index(self) -> int:
        return _replicas.place().host

    def configure_single_process(self) -> None:
        """Called before the library is loaded, in a process that is to use all local devices."""

    def configure_multiprocess(self, local_rank: int, local_world_size: int) -> None:
        """Called instead in a worker, which is to use one device."""

    def requires_xla_coordinator(self) -> bool:
        """Whether the clients of several workers meet, and so have XLA's own collectives.

        They then get a key-value store, and the options `node_id` and `num_nodes`.
        """
        return False

    def library_versions(self) -> str:
        """Those that compiled programs depend on. The disk cache keeps each set's apart."""
        return ""


def _installed(files: Mapping[str, str], device: str, requirement: str) -> str:
    """The library that a variable names, or else that of the first distribution that is there."""
    variable = f"{device}_LIBRARY_PATH"
    if path := _XLAC._text_setting(variable):
        return path
    for name, file in files.items():
        for distribution in importlib.metadata.distributions(name=name):
            return str(distribution.locate_file(file))
    raise RuntimeError(
        f"PJRT_DEVICE is {device}, but its plugin is not installed. "
        f"Run `pip install '{requirement}'`, or set {variable} to the plugin's library."
    )


class _CpuPlugin(DevicePlugin):
    def library_path(self) -> str:
        files = {"xla-cpu-pjrt": "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so"}
        return _installed(files, "CPU", "xla-cpu-pjrt")

    def physical_chip_count(self) -> int:
        count = _XLAC._count_setting("CPU_NUM_DEVICES", 1)
        if not 1 <= count <= 127:
            raise ValueError(f"CPU_NUM_DEVICES is {count}, but has to be from 1 to 127.")
        return count

    def client_create_options(self) -> _Options:
        return {
            "cpu_device_count": self.physical_chip_count() if _replicas.place().size == 1 else 1
        }

    def compile_options(self) -> _Options:
        # It cuts the time and the memory of a compilation. `xla_cpu_disable_new_fusion_emitters`
        # would save more, but the older emitters run a loop one element at a time if its result
        # takes the place of an operand.
        return {"xla_backend_extra_options": "xla_cpu_disable_loop_unrolling"}


def _listed(variable: str, count: int) -> list[str]:
    """The devices that `variable` leaves visible, out of `count`."""
    if variable not in os.environ:
        return [str(index) for index in range(count)]
    return [name.strip() for name in os.environ[variable].split(",") if name.strip()]


def _keep_one(variable: str, count: int, local_rank: int) -> None:
    visible = _listed(variable, count)
    if len(visible) == 1 and variable in os.environ:
        return  # the launcher has chosen
    if local_rank >= len(visible):
        raise RuntimeError(f"LOCAL_RANK is {local_rank}, but there are {len(visible)} devices.")
    os.environ[variable] = visible[local_rank]


class _CudaPlugin(DevicePlugin):
    def library_path(self) -> str:
        files = {
            "jax-cuda13-pjrt": "jax_plugins/xla_cuda13/xla_cuda_plugin.so",
            "jax-cuda12-pjrt": "jax_plugins/xla_cuda12/xla_cuda_plugin.so",
        }
        return _installed(files, "CUDA", "jax-cuda13-plugin[with-cuda]>=0.11,<0.12")

    def _cuda_version(self) -> int | None:
        """None for a library that is not JAX's."""
        return {"xla_cuda12": 12, "xla_cuda13": 13}.get(Path(self.library_path()).parent.name)

    def _gpus(self) -> int:
        return len(list(Path("/dev").glob("nvidia[0-9]*")))

    def physical_chip_count(self) -> int:
        visible = len(_listed("CUDA_VISIBLE_DEVICES", self._gpus()))
        return min(visible, _XLAC._count_setting("GPU_NUM_DEVICES", visible))

    def configure_single_process(self) -> None:
        cuda = self._cuda_version()
        if cuda and not _XLAC._text_setting("CUDA_LIBRARY_PATH"):
            _cuda.check_plugin_version(cuda)
        _cuda.start_driver(cuda)
        if cuda:
            _cuda.load_libraries(cuda)

    def configure_multiprocess(self, local_rank: int, local_world_size: int) -> None:
        _keep_one("CUDA_VISIBLE_DEVICES", self._gpus(), local_rank)
        self.configure_single_process()

    def compile_options(self) -> _Options:
        # By default a division is approximate, and 49 / 49 need not be 1.
        flags = {"xla_backend_extra_options": "-nvptx-prec-divf32=2"}
        cuda = self._cuda_version()
        folder = cuda and _cuda.toolkit_folder(cuda)
        if folder and "xla_gpu_cuda_data_dir" not in os.environ.get("XLA_FLAGS", ""):
            flags["xla_gpu_cuda_data_dir"] = folder
        return flags

    def client_create_options(self) -> _Options:
        preallocates = _XLAC._flag_setting("PJRT_ALLOCATOR_PREALLOCATE", False)
        is_async = _XLAC._flag_setting("PJRT_ALLOCATOR_CUDA_ASYNC", False)
        return {
            "preallocate": preallocates,
            "memory_fraction": _cuda.memory_fraction(0.75 if preallocates else 0.95),
            "allocator": "cuda_async" if is_async else "default",
        }

    def requires_xla_coordinator(self) -> bool:
        return not _XLAC._flag_setting("XLA_HOST_COLLECTIVES", False)

    def library_versions(self) -> str:
        return _cuda.versions(self._cuda_version())


class _TpuPlugin(DevicePlugin):
    _VENDOR = "0x1ae0"
    _MODELS = frozenset({"0x0027", "0x0056", "0x005e", "0x0062", "0x0063", "0x006f", "0x0076"})

    def installed_library(self) -> str:
        return _installed({"libtpu": "libtpu/libtpu.so"}, "TPU", "libtpu")

    def library_path(self) -> str:
        path = self.installed_library()
        # Without a chip, the library would look for one by asking a cloud's metadata server.
        if not self._chips():
            raise RuntimeError("PJRT_DEVICE is TPU, but this machine has no TPU on its PCI bus.")
        return path

    def _chips(self) -> int:
        return sum(
            (device / "vendor").read_text().strip() == self._VENDOR
            and (device / "device").read_text().strip() in self._MODELS
            for device in Path("/sys/bus/pci/devices").glob("*")
        )

    def physical_chip_count(self) -> int:
        return len(_listed("TPU_VISIBLE_CHIPS", self._chips()))

    def configure_multiprocess(self, local_rank: int, local_world_size: int) -> None:
        _keep_one("TPU_VISIBLE_CHIPS", self._chips(), local_rank)
        os.environ.update(TPU_PROCESS_BOUNDS="1,1,1", TPU_CHIPS_PER_PROCESS_BOUNDS="1,1,1")


_plugins: dict[str, DevicePlugin] = {
    "CPU": _CpuPlugin(),
    "CUDA": _CudaPlugin(),
    "TPU": _TpuPlugin(),
}


def register_plugin(name: str, device_plugin: DevicePlugin) -> None:
    """Makes `PJRT_DEVICE=name` choose the plugin."""
    if not isinstance(device_plugin, DevicePlugin):
        raise TypeError(f"Expected an instance of DevicePlugin, but got {device_plugin!r}.")
    _plugins[name.upper()] = device_plugin


def default() -> DevicePlugin:
    """The plugin that `PJRT_DEVICE` names."""
    return _chosen()


def using_dynamic_plugins() -> bool:
    """Every device is a plugin here, the CPU included."""
    return True


def use_dynamic_plugins() -> None:
    """Asks for what always holds; see `using_dynamic_plugins`."""


def _device_type() -> str:
    return (_XLAC._text_setting("PJRT_DEVICE") or "CPU").upper()


def _chosen() -> DevicePlugin:
    """Only the entry point that is asked for is imported, so a broken one harms no other."""
    name = _device_type()
    if name not in _plugins:
        entries = importlib.metadata.entry_points(group="torch_xla.plugins")
        offered = {entry.name.upper(): entry for entry in entries}
        if name not in offered:
            raise RuntimeError(
                f"PJRT_DEVICE is {name}, but the plugins are: {', '.join([*_plugins, *offered])}. "
                "Install a package that has it as a `torch_xla.plugins` entry point, or call "
                "torch_xla.experimental.plugins.register_plugin."
            )
        register_plugin(name, offered[name].load()())
    return _plugins[name]


def _clients_meet() -> bool:
    return _replicas.place().size > 1 and _chosen().requires_xla_coordinator()


class _Choice(NamedTuple):
    library_path: str
    options: _Options
    flags: _Options
    is_own_cpu: bool
    libraries: str
    store: dist.Store | None


def _choose() -> _Choice:
    plugin, here = _chosen(), _replicas.place()
    path = plugin.library_path()
    if _spmd.is_spmd():
        _spmd.require_one_process()
    if here.size == 1:
        plugin.configure_single_process()
    else:
        plugin.configure_multiprocess(here.local_rank, here.local_size)
    options, store = dict(plugin.client_create_options()), None
    if _clients_meet():
        options = {"node_id": here.rank, "num_nodes": here.size} | options
        store = dist.PrefixStore("pjrt", _replicas.store())
    flags = dict(plugin.compile_options())
    return _Choice(
        path, options, flags, type(plugin) is _CpuPlugin, plugin.library_versions(), store
    )
