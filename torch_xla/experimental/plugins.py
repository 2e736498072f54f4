"""PJRT plugins: which one `PJRT_DEVICE` names, and where its library is."""

import importlib.metadata
from collections.abc import Mapping

from torch_xla import _XLAC

_Options = Mapping[str, bool | int | float | str]


class DevicePlugin:
    """Describes a PJRT plugin. Only `library_path` has to be overridden."""

    def library_path(self) -> str:
        raise NotImplementedError(f"{type(self).__name__} does not define library_path().")

    def client_create_options(self) -> _Options:
        return {}


class _CpuPlugin(DevicePlugin):
    def library_path(self) -> str:
        package = importlib.metadata.distribution("xla-cpu-pjrt")
        return str(package.locate_file("xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so"))

    def client_create_options(self) -> _Options:
        count = _XLAC._count_setting("CPU_NUM_DEVICES", 1)
        if not 1 <= count <= 127:
            raise ValueError(f"CPU_NUM_DEVICES is {count}, but has to be from 1 to 127.")
        return {"cpu_device_count": count}


_plugins: dict[str, DevicePlugin] = {"CPU": _CpuPlugin()}


def register_plugin(name: str, device_plugin: DevicePlugin) -> None:
    """Makes `PJRT_DEVICE=name` choose the plugin."""
    _plugins[name.upper()] = device_plugin


def _device_type() -> str:
    return (_XLAC._text_setting("PJRT_DEVICE") or "CPU").upper()


def _choose() -> tuple[str, _Options]:
    name = _device_type()
    if name not in _plugins:
        raise RuntimeError(f"PJRT_DEVICE is {name}, but the plugins are: {', '.join(_plugins)}.")
    return _plugins[name].library_path(), dict(_plugins[name].client_create_options())
