"""Compiles programs for H100s with JAX's CUDA plugin. It needs no GPU, and runs nothing on one."""

import argparse
import os
import subprocess
import sys

from tools.cuda import parts

_PARTS = {
    "jax": parts.beside_jax,
    "benchmarks": parts.benchmarks,
    "sharded": parts.sharded,
    "replicas": parts.data_parallel,
    "opinfo": parts.opinfo,
}
_AS_ACCELERATOR = {"PJRT_DEVICE": "CPU", "XLA_CPU_AS_ACCELERATOR": "1", "XLA_TIER": "compiled"}
_FOUR_DEVICES = {"CPU_NUM_DEVICES": "4", "XLA_USE_SPMD": "1"}


def main() -> int:
    parser = argparse.ArgumentParser("python -m tools.cuda", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=list(_PARTS))
    parser.add_argument("-k", default="", help="only the work whose name contains this")
    options = parser.parse_args()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if len(options.only) == 1:
        os.environ.update(_AS_ACCELERATOR | (_FOUR_DEVICES if options.only == ["sharded"] else {}))
        return 0 if _PARTS[options.only[0]](options.k) else 1
    command = [sys.executable, "-m", "tools.cuda", "-k", options.k, "--only"]
    failed = [part for part in options.only if subprocess.run([*command, part]).returncode]
    print(f"FAILED: {', '.join(failed)}" if failed else "All is well.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
