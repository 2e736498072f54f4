"""Compares the device with the CPU on OpInfo, in the compiled tier unless XLA_TIER is set.

An entry is `lowered` (right), `host` (right, but a CPU kernel ran), `wrong`, `raised`, `crashed`
or `timed out`. The exit status is 1 if any is not right.
"""

import argparse
import os
import random
import re
import sys
import warnings
from collections import Counter

import torch
from torch.testing._internal.common_methods_invocations import op_db

from .exclusions import is_excluded
from .modes import MODES
from .verdicts import RIGHT, Job, verdicts

OTHER_DTYPES = ["bfloat16", "float16", "float64", "int64", "bool", "complex64"]
ALL_PASSES = [*MODES, *(f"forward:{dtype}" for dtype in OTHER_DTYPES)]


def parse_options():
    parser = argparse.ArgumentParser(
        prog="python -m tests.opinfo",
        description=__doc__,
        epilog="modes:\n" + "\n".join(f"  {name:10} {m.summary}" for name, m in MODES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "passes",
        nargs="*",
        default=ALL_PASSES,
        metavar="MODE[:DTYPE]",
        help="by default, every mode in float32, and forward in six more dtypes",
    )
    parser.add_argument("-k", default="", metavar="REGEX", help="only the entries that match")
    parser.add_argument("--entries", type=int, help="so many for each pass, drawn by the seed")
    parser.add_argument("--part", default="1/1", metavar="I/N", help="only every Nth of those")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--timeout", type=int, default=300, help="seconds for one entry")
    parser.add_argument("--list", nargs="*", default=(), choices=RIGHT, help="also list these")
    options = parser.parse_args()
    for name in options.passes:
        mode, _, dtype = name.partition(":")
        if mode not in MODES or not isinstance(getattr(torch, dtype or "float", None), torch.dtype):
            parser.error(f"{name} is not a mode with an optional dtype")
    return options


def jobs_of(name, options):
    mode, _, dtype_name = name.partition(":")
    dtype = getattr(torch, dtype_name or "float32")
    entries = [
        op
        for op in sorted(op_db, key=lambda op: op.full_name)
        if re.search(options.k, op.full_name)
        and not is_excluded(mode, op.full_name)
        and (MODES[mode].limit is None or dtype in op.supported_dtypes("cpu"))
        and MODES[mode].trials(op, dtype)
    ]
    if options.entries is not None and options.entries < len(entries):
        entries = random.Random(f"{name} {options.seed}").sample(entries, options.entries)
    part, parts = map(int, options.part.split("/"))
    return [Job(op, mode, dtype, options.seed) for op in entries[part - 1 :: parts]]


def run_pass(name, options):
    counts = Counter()
    for job, verdict in verdicts(jobs_of(name, options), options.timeout):
        if verdict:
            counts[verdict.status] += 1
            if verdict.status not in RIGHT or verdict.status in options.list:
                print(f"{verdict.status:9} {name} {job.op.full_name}: {verdict.reason}", flush=True)
    right = sum(counts[status] for status in RIGHT)
    details = ", ".join(f"{count} {status}" for status, count in counts.most_common())
    print(f"{name}: {right} of {counts.total()} right ({details})", flush=True)
    return right == counts.total()


def main():
    options = parse_options()
    os.environ.setdefault("XLA_TIER", "compiled")
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork.
    passed = [run_pass(name, options) for name in options.passes]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
