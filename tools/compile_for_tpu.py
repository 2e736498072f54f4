"""Compiles training steps for a TPU, on a machine that has none. Nothing is run on a TPU.

It needs `pip install libtpu`, or that library's path in TPU_LIBRARY_PATH. Each stage is a process
of its own: one traces steps into StableHLO files, the next gives those to libtpu.

Left to itself, libtpu asks a cloud's metadata server which TPUs there are. So that query is
switched off, and the library is loaded only in a network namespace that leads nowhere.
"""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOPOLOGIES = {1: ("v6e:1x1", (1, 1, 1)), 4: ("v6e:2x2", (2, 2, 1))}  # by the number of chips


def trace(folder: Path, chips: int) -> None:
    import torch_xla
    import torch_xla.debug.metrics as met
    from benchmarks import workloads
    from tools.spread_steps import sharded_gpt

    builders = {name: workloads.WORKLOADS[name] for name in ("GPT training", "ResNet-18 training")}
    for name, build in (builders if chips == 1 else {"Sharded GPT training": sharded_gpt}).items():
        step = build("xla")
        torch_xla.sync()
        loss = step()
        if met.executed_fallback_ops():
            sys.exit(f"{name} needs the host for {met.executed_fallback_ops()}")
        (folder / f"{name}.mlir").write_text(torch_xla._XLAC._get_xla_tensors_hlo([]))
        del step, loss


def compile_traced(folder: Path, chips: int) -> None:
    if any(name != "lo" for _, name in socket.if_nameindex()):
        sys.exit("libtpu is not loaded where it could reach a network.")
    os.environ.pop("ENABLE_RUNTIME_UPTIME_TELEMETRY", None)
    os.environ.update(
        TPU_SKIP_MDS_QUERY="1",
        TPU_ACCELERATOR_TYPE=f"v6e-{chips}",
        TPU_WORKER_HOSTNAMES="localhost",
        TPU_LOG_DIR="disabled",
    )
    from torch_xla import _XLAC

    name, bounds = TOPOLOGIES[chips]
    topology = _XLAC._Topology(library(), name, {"chips_per_host_bounds": list(bounds)}, chips)
    for file in sorted(folder.glob("*.mlir")):
        topology.compile(file.read_text(), {}, int(chips > 1))
        print(f"{file.stem} compiled for {name}", flush=True)


def library() -> str:
    from torch_xla.experimental import plugins

    return plugins._TpuPlugin().installed_library()


def main() -> None:
    if len(sys.argv) > 1:
        stage, folder, count = sys.argv[1:]
        return {"trace": trace, "compile": compile_traced}[stage](Path(folder), int(count))
    library()  # fails early if it is missing
    isolated = ["unshare", "-n"] if os.geteuid() == 0 else ["unshare", "--map-root-user", "-n"]
    search = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    for chips in TOPOLOGIES:
        environment = {
            **os.environ,
            "PYTHONPATH": search,
            "PJRT_DEVICE": "CPU",
            "XLA_CPU_AS_ACCELERATOR": "1",
            "CPU_NUM_DEVICES": str(chips),
            "XLA_USE_SPMD": str(int(chips > 1)),
        }
        with tempfile.TemporaryDirectory() as folder:
            for prefix, stage in (([], "trace"), (isolated, "compile")):
                command = [*prefix, sys.executable, __file__, stage, folder, str(chips)]
                if status := subprocess.run(command, env=environment, check=False).returncode:
                    sys.exit(status)


if __name__ == "__main__":
    main()
