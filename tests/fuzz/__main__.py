"""Fuzzes for a while, and prints each finding. A program that differs is printed as a test."""

import argparse
import collections
import random
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

from tests.fuzz import campaign, readers
from tests.fuzz.isolation import Child


class Target(NamedTuple):
    counted_as: str
    share: float  # of the time
    trial: Callable
    settings: dict


def _programs(tier, share, trial=campaign.try_program):
    return Target("programs", share, trial, campaign.TIERS[tier])


def _inputs(function, settings, needs_new_process=False):
    def trial(child, seed):
        if needs_new_process:
            child.stop()
        return child.call(function, seed)

    return Target("trials of readers", 0.6, trial, settings)


TARGETS = {
    "compiled": _programs("compiled", 8),
    "auto": _programs("auto", 4),
    "interpreted": _programs("interpreted", 3),
    "direct": _programs("direct", 3),
    "accelerator": _programs("accelerator", 2),
    "chains": _programs("compiled", 1, campaign.try_chain),
    "arithmetic": _programs("compiled", 3, campaign.try_arithmetic),
    "threads": _programs("auto", 1, campaign.try_threads),
    "cache": _inputs(readers.try_cache, readers.CACHE_SETTINGS),
    "export": _inputs(readers.try_export, {}),
    "settings": _inputs(readers.try_settings, {}, needs_new_process=True),
}
_TRIALS_IN_A_PROCESS = 200


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=random.getrandbits(32), help="the first one")
    parser.add_argument("--only", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--count", type=int, help="stop after so many trials")
    options = parser.parse_args(arguments)
    print(f"From seed {options.seed}", flush=True)
    no_cache = {"XLA_PERSISTENT_CACHE_MB": "0"}
    children = {name: Child(**no_cache | TARGETS[name].settings) for name in options.only}
    spent, trials, findings = dict.fromkeys(children, 0.0), collections.Counter(), 0
    try:
        while sum(spent.values()) < 60 * options.minutes and trials.total() != options.count:
            name = min(spent, key=lambda name: spent[name] / TARGETS[name].share)
            start, seed = time.monotonic(), options.seed + trials.total()
            if finding := TARGETS[name].trial(children[name], seed):
                findings += 1
                print(f"\n# --only {name} --seed {seed} --count 1\n{finding}", flush=True)
            trials[name] += 1
            if finding or trials[name] % _TRIALS_IN_A_PROCESS == 0:
                children[name].stop()
            spent[name] += time.monotonic() - start
    finally:
        for child in children.values():
            child.stop()
    totals = collections.Counter()
    for name, count in trials.items():
        totals[TARGETS[name].counted_as] += count
    print(", ".join(f"{name}: {count}" for name, count in trials.items()))
    tried = " and ".join(f"{count} {what}" for what, count in totals.items())
    print(f"{tried} in {sum(spent.values()) / 60:.1f} minutes: {findings} findings")
    return findings


if __name__ == "__main__":
    sys.exit(bool(main()))
