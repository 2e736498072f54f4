"""JAX's CUDA plugin as a compiler for H100s that are not there, and what its programs launch."""

import os
import re
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from torch_xla import _XLAC
from torch_xla._core import cuda
from torch_xla.experimental import plugins

_DEVICE = {
    "name": '"NVIDIA H100 80GB HBM3"',
    "cuda_compute_capability": "{ major: 9 feature_extension: ACCELERATED_FEATURES }",
    **dict.fromkeys(
        ("driver_version", "runtime_version", "compile_time_toolkit_version"), '"13.0.0"'
    ),
    "dnn_version": '"9.12.0"',
    "cub_version": '"3.1.2"',
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "threads_per_warp": 32,
    "threads_per_core_limit": 2048,
    **dict.fromkeys(("threads_per_block_limit", "thread_dim_limit_x", "thread_dim_limit_y"), 1024),
    "thread_dim_limit_z": 64,
    "block_dim_limit_x": 2**31 - 1,
    **dict.fromkeys(("block_dim_limit_y", "block_dim_limit_z"), 2**16 - 1),
    **dict.fromkeys(("registers_per_core_limit", "registers_per_block_limit"), 2**16),
    "shared_memory_per_block": 48 << 10,
    "shared_memory_per_block_optin": 227 << 10,
    "shared_memory_per_core": 228 << 10,
    "l2_cache_size": 50 << 20,
    "device_memory_size": 81008 << 20,
    "memory_bandwidth": 3_352_320_000_000,
    "device_address_bits": 64,
}
_TARGET = f"""
platform_name: "CUDA" device_description_str: {_DEVICE["name"]}
dnn_version_info {{ major: 9 minor: 12 }}
gpu_device_info {{ {" ".join(f"{key}: {value}" for key, value in _DEVICE.items())} }}
"""
_COMPUTATION = re.compile(r"^(ENTRY )?%(\S+) [^\n]*\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_INSTRUCTION = re.compile(r" = \(*(\w+)\[.*? ([a-z-]+)\((.*)")
_NO_LAUNCH = {"parameter", "constant", "bitcast", "tuple", "get-tuple-element", "opt-barrier"}
_CONTAINERS = {"while", "conditional", "call", "async-start"}
_COLLECTIVES = ("all-", "reduce-scatter", "collective-")


class Program(NamedTuple):
    """As `_XLAC._program_for` gives it."""

    text: str
    flags: dict[str, Any]
    spread: int = 0


@dataclass
class Census:
    """A loop's body counts once for each trip, where XLA knows those."""

    seconds: float
    temporary_bytes: int | None
    launches: int = 0
    libraries: Counter[str] = field(default_factory=Counter)
    collectives: int = 0

    def count(self, module: str) -> None:
        found = _COMPUTATION.findall(module)
        bodies = {name: body for _, name, body in found}
        self._count(bodies, next(name for is_entry, name, _ in found if is_entry), 1)

    def _count(self, bodies: dict[str, str], name: str, times: int) -> None:
        for dtype, opcode, rest in _INSTRUCTION.findall(bodies[name]):
            if opcode in _CONTAINERS:
                trips = re.search(r'known_trip_count":\{"n":"(\d+)', rest)
                for callee in bodies.keys() & re.findall(r"%([\w.-]+)", rest):
                    self._count(bodies, callee, times * int(trips[1] if trips else 1))
            elif opcode in _NO_LAUNCH or opcode.endswith("-done"):
                continue
            elif opcode.startswith(_COLLECTIVES):
                self.collectives += times
            elif target := re.search(r'custom_call_target="(.*?)"', rest):
                library = target[1].removeprefix("__").replace("$", " ")
                is_typed = library.startswith(("cudnn", "cublas"))
                self.libraries[f"{library} {dtype}" if is_typed else library] += times
            else:
                self.launches += times


class H100s:
    def __init__(self, count: int = 1) -> None:
        options = {"target_config": _TARGET, "topology": f"1x1x{count}"}
        self._topology = _XLAC._Topology(plugins._CudaPlugin().library_path(), "", options, count)
        self._flags = {"xla_gpu_cuda_data_dir": cuda.toolkit_folder(13) or ""}

    def compile(self, program: Program) -> Census:
        flags = self._flags | program.flags
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            size: int | None = None
            try:
                size = self._topology.compile(
                    program.text, flags | {"xla_dump_to": folder}, program.spread
                )
            except RuntimeError as error:
                if "CUDA Runtime error" not in str(error):
                    raise
                # XLA has chosen CUB's sort, and has written that down, but needs a GPU to size it.
                # Its own sort shows that the rest compiles, but has other needs of memory.
                flags["xla_gpu_deviceless_cub_mode"] = "DEVICELESS_CUB_DISABLED"
                self._topology.compile(program.text, flags, program.spread)
            census = Census(time.perf_counter() - start, size)
            dumps = Path(folder).glob("*gpu_after_optimizations.txt")
            census.count(max(dumps, key=os.path.getmtime).read_text())
        return census
