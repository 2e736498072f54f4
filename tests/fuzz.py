"""Runs random programs against the CPU for a while, and prints each difference as a test."""

import argparse
import itertools
import os
import random
import sys
import time

import torch

from tests import programs

DTYPES = [torch.float32, torch.float32, torch.float64, torch.int64, torch.int16]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=random.getrandbits(32))
    options = parser.parse_args()
    os.environ.setdefault("XLA_TIER", "compiled")
    os.environ.setdefault("XLA_PERSISTENT_CACHE_MB", "0")
    end, found = time.monotonic() + 60 * options.minutes, 0
    for seed in itertools.count(options.seed):
        program, dtype = programs.generate(seed, 20 + seed % 60), DTYPES[seed % len(DTYPES)]
        if programs.differs(program, dtype):
            found += 1
            print(f"def test_program_{seed}():", flush=True)
            print(f"    assert not programs.differs({programs.shrink(program, dtype)}, {dtype})\n")
        if time.monotonic() > end:
            break
    print(f"{seed - options.seed + 1} programs from seed {options.seed}: {found} differ")
    return found


if __name__ == "__main__":
    sys.exit(bool(main()))
