"""Runs a program on a device, and compares all that it can see with the CPU."""

import contextlib
import copy
import functools
import os
import re
import textwrap
import warnings
from typing import NamedTuple

import torch
import torch.nn.functional as F

import torch_xla
from torch_xla.experimental import eager_mode_context

TOLERANCES = {
    torch.float64: 1e-9,
    torch.complex128: 1e-9,
    torch.float32: 2e-4,
    torch.complex64: 2e-4,
    torch.float16: 1e-2,
    torch.bfloat16: 5e-2,
}
VARIABLE = re.compile(r"\bv\d+\b")
_DTYPES = {name: each for name, each in vars(torch).items() if isinstance(each, torch.dtype)}


class Sighting(NamedTuple):
    where: str
    facts: object  # have to be equal
    values: torch.Tensor | None = None
    is_rough: bool = False
    message: str = ""


def host(shape, dtype, seed):
    """Small whole numbers."""
    generator = torch.Generator().manual_seed(seed)
    low, high = (-3, 4) if dtype.is_signed else (0, 2 if dtype == torch.bool else 4)
    parts = torch.randint(low, high, (2, *shape), generator=generator)
    return (parts[0] + 1j * parts[1] if dtype.is_complex else parts[0]).to(dtype, copy=True)


@functools.lru_cache(4096)
def _compiled(statement):
    return compile(statement, "<program>", "exec")


def is_trainable(x):
    """Asking some views whether they are leaves is an error."""
    return x.requires_grad and not x._is_view() and x.is_leaf


def _on_host(x):
    return x.detach().to("cpu", copy=True).resolve_conj().resolve_neg()


class Machine:
    """Its methods that `WORDS` names are the functions that a program may call."""

    WORDS = "data ints read near rounded gradients backward sync ballast recovery".split()  # noqa: SIM905

    def __init__(self, device):
        self.device, self.statement = device, None
        self.seen, self.unread, self.weight = [], [], None
        self.hides_integers = False
        self.names = {word: getattr(self, word) for word in self.WORDS} | _DTYPES
        self.names |= {"torch": torch, "F": F, "copy": copy, "host": host, "device": device}
        self.names |= {"bounded_shapes": torch_xla.bounded_shapes, "eager": eager_mode_context}

    def tensors(self):
        return {name: x for name, x in self.names.items() if VARIABLE.fullmatch(name)}

    def data(self, shape, dtype, seed):
        return host(shape, dtype, seed).to(self.device)

    def ints(self, values):
        given = torch.tensor(values, dtype=torch.int64).to(self.device)
        # The host does not look ahead through a sum of floats, so an error then comes late.
        return given.double()[..., None].sum(-1).long() if self.hides_integers else given

    def read(self, value):
        if isinstance(value, torch.Tensor):
            self._see(self.statement, value)
        else:
            self.seen.append(Sighting(self.statement, value))

    def near(self, function, x):
        """For a function that rounds: its result and gradient are compared with a tolerance."""
        is_wide = x.dtype in (torch.float32, torch.float64)
        x = x.detach().requires_grad_(is_wide)
        results = [function(x)]
        if is_wide and results[0].requires_grad:
            y = results[0]
            results += torch.autograd.grad(y, x, self._weights(y), materialize_grads=True)
        self.unread += [(self.statement, result.detach()) for result in results]
        return results

    def rounded(self, function, x):
        return function(x.detach()).detach().round()

    def _weights(self, x):
        """Made on the device, so that a bounded size stays bounded."""
        steps = torch.ones_like(x, dtype=torch.int64)
        for dim in range(x.dim()):
            steps = steps.cumsum(dim) % 5 + dim
        return (steps % 3 - 1).to(x.dtype)

    def gradients(self, x, leaf, **options):
        weights, options = self._weights(x), {"materialize_grads": True, **options}
        (gradient,) = torch.autograd.grad(x, leaf, weights, retain_graph=True, **options)
        # Its strides depend on how autograd derives a view anew, which differs among devices.
        return gradient.clone(memory_format=torch.contiguous_format)

    def backward(self, x):
        x.backward(self._weights(x), retain_graph=True)

    def sync(self, wait=False):
        if self.device != "cpu":
            torch_xla.sync(wait=wait)

    def ballast(self):
        """Makes the pending graph large, so that the default tier soon compiles it."""
        if self.device != "cpu":
            self.weight = torch.ones(1 << 20, device=self.device)

    @contextlib.contextmanager
    def recovery(self):
        """Around an op that fails on its values, and whatever is recorded before that shows."""
        self.hides_integers = len(self.statement) % 4 != 0
        try:
            yield
        finally:
            self.hides_integers = False
            self.sync(wait=True)

    def run(self, statement):
        """Returns the exception that it raised, if any."""
        self.statement = statement
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                warnings.filterwarnings("error", "torch_xla ran a graph op by op")
                exec(_compiled(statement), self.names)
        except Exception as error:
            self.seen.append(Sighting(statement, type(error).__name__, message=str(error)[:600]))
            return error.with_traceback(None)
        return None

    def _see(self, where, x, is_rough=False):
        values = _on_host(x)
        facts = [values.dtype, values.shape, x.requires_grad]
        if not is_rough and all(type(size) is int for size in (*x.shape, *x.stride())):
            moves = [x.numel() > 0 and size > 1 for size in x.shape]
            facts.append([step for step, counts in zip(x.stride(), moves, strict=True) if counts])
        self.seen.append(Sighting(where, facts, values, is_rough))

    def read_all(self):
        for name, x in self.tensors().items():
            self._see(f"{name} at the end", x)
            if is_trainable(x) and x.grad is not None:
                self._see(f"{name}.grad at the end", x.grad)
        for where, x in self.unread:
            self._see(where, x, is_rough=True)


def observe(program, device):
    machine = Machine(device)
    for statement in program:
        machine.run(statement)
    machine.names["read_all"] = machine.read_all
    machine.run("sync(wait=True); read_all()")
    machine.names.clear()  # which frees the tensors now, and not at some later collection
    return machine.seen


def _agree(got, want):
    if got.where != want.where or (got.values is None) != (want.values is None):
        return False
    if got.values is None:
        return got.facts == want.facts
    # A tensor with a bounded size shows no strides.
    if got.facts != want.facts[: len(got.facts)]:
        return False
    if not want.is_rough or want.values.dtype not in TOLERANCES or want.values.numel() == 0:
        return torch.equal(got.values, want.values)
    error = got.values.to(torch.complex128) - want.values.to(torch.complex128)
    scale = 1 + want.values.to(torch.complex128).abs().max()
    return bool(error.abs().max() <= TOLERANCES[want.values.dtype] * scale)


def difference(program):
    """The first thing that the device sees otherwise than the CPU, or None."""
    expected = observe(program, "cpu")
    # The default tier compiles a large graph when it sees it for the third time.
    for _ in range(3 if os.environ.get("XLA_TIER", "auto") == "auto" else 1):
        seen = observe(program, "xla")
        nothing = Sighting("the end", None)
        for got, want in zip([*seen, nothing], [*expected, nothing], strict=False):
            if not _agree(got, want):
                return "\n".join(
                    f"{device}: {each.where}: {each.facts} {each.message}"
                    + ("" if each.values is None else f"\n{each.values}")
                    for device, each in [("xla", got), ("cpu", want)]
                )
    return None


def check(source):
    found = difference(textwrap.dedent(source).strip().splitlines())
    assert found is None, found
