"""NVIDIA's driver and libraries. The plugin loads them late, and then fails without a reason."""

import ctypes
import importlib.metadata
import sys
from pathlib import Path

from torch_xla import _XLAC

_PLUGIN_VERSION = "0.11."

_LIBRARIES = {
    12: ("cudart.so.12", "nvrtc.so.12", "cublas.so.12", "cufft.so.11", "cudnn.so.9"),
    13: ("cudart.so.13", "nvrtc.so.13", "cublas.so.13", "cufft.so.12", "cudnn.so.9"),
}


def _in_wheels(pattern: str) -> Path | None:
    return next((file for entry in sys.path for file in Path(entry, "nvidia").glob(pattern)), None)


def _load(name: str, remedy: str) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(_in_wheels(f"*/lib/{name}") or name))
    except OSError as error:
        raise RuntimeError(f"PJRT_DEVICE is CUDA, but {remedy} ({error})") from None


def start_driver(cuda: int | None) -> None:
    """`cuda` is the major version that the plugin was built for, if that is known."""
    driver = _load("libcuda.so.1", "this machine has no NVIDIA driver.")
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    if cuda and version.value // 1000 < cuda:
        raise RuntimeError(
            f"The plugin needs CUDA {cuda}, but the driver has CUDA {version.value // 1000}. "
            "Update the driver, or install the plugin for its version."
        )
    if status := driver.cuInit(0):
        reason = ctypes.c_char_p(b"unknown error")
        driver.cuGetErrorString(status, ctypes.byref(reason))
        raise RuntimeError(
            f"PJRT_DEVICE is CUDA, but the driver does not start: {(reason.value or b'').decode()} "
            f"(CUDA error {status})."
        )


def load_libraries(cuda: int) -> None:
    remedy = f"a library is missing. Run `pip install 'jax-cuda{cuda}-plugin[with-cuda]'`."
    for name in _LIBRARIES[cuda]:
        _load(f"lib{name}", remedy)


def toolkit_folder(cuda: int) -> str | None:
    """The wheels' `ptxas` and libdevice, which match the plugin as a system's may not."""
    assembler = _in_wheels(f"{'cuda_nvcc' if cuda == 12 else f'cu{cuda}'}/bin/ptxas")
    return str(assembler.parents[1]) if assembler else None


def check_plugin_version(cuda: int) -> None:
    """cuDNN's call and the compiler's flags are no stable interface."""
    version = importlib.metadata.version(f"jax-cuda{cuda}-pjrt")
    if not version.startswith(_PLUGIN_VERSION):
        raise RuntimeError(
            f"jax-cuda{cuda}-pjrt has version {version}, but torch_xla is written for "
            f"{_PLUGIN_VERSION}*. Run `pip install 'jax-cuda{cuda}-plugin[with-cuda]=="
            f"{_PLUGIN_VERSION}*'`, or name the library in CUDA_LIBRARY_PATH to try it anyway."
        )


def versions(cuda: int | None) -> str:
    """Of the driver and, for JAX's plugin, of cuDNN."""
    driver = ctypes.c_int()
    _load("libcuda.so.1", "this machine has no NVIDIA driver.").cuDriverGetVersion(
        ctypes.byref(driver)
    )
    cudnn = cuda and _load("libcudnn.so.9", "cuDNN is missing.").cudnnGetVersion()
    return f"driver {driver.value}, cuDNN {cudnn}"


def memory_fraction(default: float) -> float:
    given = _XLAC._text_setting("PJRT_ALLOCATOR_FRACTION")
    try:
        fraction = float(given or default)
    except ValueError:
        fraction = 0
    if not 0 < fraction <= 1:
        raise ValueError(
            f"PJRT_ALLOCATOR_FRACTION is {given!r}, but has to be above 0 and at most 1."
        )
    return fraction
