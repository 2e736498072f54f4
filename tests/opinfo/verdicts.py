"""Judges entries in a worker process, so that a crash or a hang costs only one of them."""

import multiprocessing
import random
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import torch
from torch.testing._internal.common_utils import set_rng_seed

import torch_xla.debug.metrics as met

from . import trials
from .comparison import difference
from .modes import MODES, has_elements
from .placement import Place, is_inexact, tensors, widen

RIGHT = ("lowered", "host")


class Job(NamedTuple):
    op: object
    mode: str
    dtype: torch.dtype
    seed: int


class Sample(NamedTuple):
    input: object
    args: tuple
    kwargs: dict
    differentiable_part: Callable
    number: int
    seed: int


class Verdict(NamedTuple):
    status: str  # one of RIGHT, "wrong", "raised", "crashed" or "timed out"
    reason: str


def _interest(sample):
    """Scalars and empty tensors alone prove little; values that are not finite prove most."""
    given = tensors((sample.input, sample.args))
    return has_elements(sample) + any(
        is_inexact(x) and not widen(x).flatten().isfinite().all() for x in given
    )


def _shuffled_samples(job):
    seed = zlib.crc32(f"{job.op.full_name} {job.seed}".encode())
    set_rng_seed(seed)
    samples = [
        Sample(each.input, each.args, each.kwargs, each.output_process_fn_grad, i, seed + i)
        for i, each in enumerate(MODES[job.mode].samples(job.op, job.dtype))
    ]
    random.Random(seed).shuffle(samples)
    best = sorted(samples, key=_interest, reverse=True)[: (MODES[job.mode].limit or 0) // 2]
    return best + [sample for sample in samples if not any(sample is each for each in best)]


def _on_cpu(op, trial, sample):
    """What the CPU gives, or None if that says nothing about a device."""
    try:
        want = trial(op, sample, Place("cpu"))
    except Exception:
        return None
    if "strides" in want:
        with suppress(Exception):  # Where PyTorch's own kernels disagree, nothing is promised.
            if trial(op, sample, Place("meta"))["strides"] != want["strides"]:
                del want["strides"]
    if trial is trials.error and want["exception"] in (None, "TypeError", "AttributeError"):
        return None
    return want


def _cases(job):
    """(trial, sample, what the CPU gives) for each call to make."""
    mode, samples = MODES[job.mode], _shuffled_samples(job)
    for trial in mode.trials(job.op, job.dtype):
        taken = 0
        for sample in samples:
            if taken != mode.limit and (want := _on_cpu(job.op, trial, sample)):
                taken += 1
                yield trial, sample, want


def _failure(job, cases):
    """All cases are recorded before any is read, so that they share a program."""
    op, device = job.op, Place("xla")
    try:
        pending = [trial(op, sample, Place("xla")) for trial, sample, _ in cases]
        outcomes = device.read(pending)
    except Exception as raised:
        return Verdict("raised", f"{type(raised).__name__}: {' '.join(str(raised).split())[:200]}")
    for (trial, sample, want), lazy, got in zip(cases, pending, outcomes, strict=True):
        strays = [x.device for x in tensors(lazy.get("result")) if not x.is_xla]
        try:
            reason = difference(op, trial, sample, got, want, job.dtype)
        except (IndexError, RuntimeError) as raised:  # Such as an index that is out of range.
            reason = f"the result makes no sense: {str(raised)[:100]}"
        names_device = (
            tensors((sample.input, sample.args, sample.kwargs)) or "device" in sample.kwargs
        )
        if strays and op.name != "to" and (names_device or op.is_factory_function):
            reason = f"the result is on {strays[0]}"
        if reason:
            return Verdict("wrong", f"{trial.__name__}, sample {sample.number}: {reason}")
    return None


def judge(job):
    """None for an entry that has nothing to try."""
    cases = list(_cases(job))
    if not cases:
        return None
    met.clear_counters()
    if failure := _failure(job, cases):
        return failure
    host_ops = met.executed_fallback_ops()
    return Verdict("host" if host_ops else "lowered", " ".join(host_ops))


def _work(jobs, report):
    for job in jobs:
        report.send(judge(job))


def verdicts(jobs, timeout):
    """(job, verdict) for each job. The worker is replaced whenever it may have been damaged."""
    context, waiting = multiprocessing.get_context("fork"), list(jobs)
    while waiting:
        receiver, sender = context.Pipe(duplex=False)
        worker = context.Process(target=_work, args=(waiting, sender), daemon=True)
        worker.start()
        sender.close()
        healthy = True
        while waiting and healthy:
            try:
                answered = receiver.poll(timeout)
                verdict = receiver.recv() if answered else Verdict("timed out", f"{timeout} s")
            except EOFError:
                worker.join()
                verdict = Verdict("crashed", f"the process ended with status {worker.exitcode}")
            healthy = not verdict or verdict.status in (*RIGHT, "wrong")
            yield waiting.pop(0), verdict
        worker.kill()
        worker.join()
