"""Keeps only statements for which the device has to give exactly what the CPU gives.

Every op is watched as the CPU runs it, those of backward passes too. All values have to be small
multiples of a quarter, or whole where a 16-bit float is involved, so that nothing is ever rounded
and the order of a sum cannot matter. What PyTorch leaves undefined is dropped too.
"""

import re
from itertools import accumulate
from operator import mul

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from tests.fuzz.machine import TOLERANCES, VARIABLE, Machine

_MOST_ELEMENTS = 20_000
_HALVES = (torch.float16, torch.bfloat16)
# The device raises these later, which only a `recovery` block allows for.
_LATE = re.compile("ZeroDivision|out of (bounds|range|DATA)|[Ii]nvalid index|Class values")


class Unfit(Exception):
    pass


def _require(condition):
    if not condition:
        raise Unfit


def _tensors(tree):
    return [each for each in tree_leaves(tree) if isinstance(each, torch.Tensor)]


def _parts(x):
    x = x.detach().resolve_conj()
    return (torch.view_as_real(x) if x.is_complex() else x).double()


def _is_tame(x, whole):
    if x.dtype == torch.bool or x.numel() == 0 or x._is_zerotensor():
        return True
    values = _parts(x)
    limit = 127 if x.dtype in _HALVES else 255
    return values.abs().max() <= limit and not (values * (1 if whole else 4)).frac().any()


def _addresses(x):
    """Of its bytes."""
    size = x.element_size()
    everything = torch.arange(x.untyped_storage().nbytes())
    strides = [step * size for step in x.stride()]
    return everything.as_strided((*x.shape, size), (*strides, 1), x.storage_offset() * size)


def _require_defined_write(op, written, operands):
    if written.numel() == 0:
        return
    if not written.is_contiguous():
        _require(_addresses(written).unique().numel() == written.nbytes)
    for other in operands:
        if other.untyped_storage().data_ptr() != written.untyped_storage().data_ptr():
            continue
        if other.numel() and torch.isin(_addresses(other), _addresses(written)).any():
            is_same = other.dtype == written.dtype and other.is_set_to(written)
            _require(is_same and torch.Tag.pointwise in op.tags)


def _require_defined_cast(source, dtype):
    if source.dtype in TOLERANCES and dtype not in (*TOLERANCES, torch.bool) and source.numel():
        values, limits = _parts(source), torch.iinfo(dtype)
        _require(limits.min <= values.min().item() and values.max().item() <= limits.max)


def _operands(statement):
    return VARIABLE.findall(re.sub(r"\bv\d+ = ", "", statement))


def _skips_a_dim(statement, x):
    """PyTorch has shortcuts for sizes of 0 and 1, which a bounded size does not take."""
    if "view_as_complex" in statement:
        return bool({0, 1} & set(x.shape))
    if "einsum" in statement:
        return 1 in (x.shape[-1:] if x.dtype in TOLERANCES else x.shape)
    if not re.search(r"\.(reshape|flatten|contiguous)\(", statement):
        return False
    is_selected = x._is_view() and x._base.shape.count(1) > x.shape.count(1)
    return is_selected or (1 in x.shape and x.stride() != torch.empty(x.shape).stride())


def _regroups_by_chance(statement, x):
    """Such a reshape is a view only for the value that a bounded size happens to have."""
    rows = re.search(r"\.reshape\((\d+), -1\)", statement)
    return rows and not x.is_contiguous() and int(rows[1]) in accumulate(x.shape, mul)


def _may_broadcast_bounded_sizes(statement, tensors):
    """Which the device refuses. Tensors that had one shape may differ when a step is repeated."""
    if "gradients(" in statement:
        return False
    parts = (_operands(part) for part in statement.split(";"))
    return any(len({tensors[name].shape for name in part}) > 1 for part in parts)


class _Watch(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.has_written = False

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, op.overloadpacket.__name__
        self.has_written |= op._schema.is_mutable
        result = op(*args, **kwargs)
        results = _tensors(result)
        _require(all(x.numel() <= _MOST_ELEMENTS and x.dim() <= 5 for x in results))
        _require(all(x.dtype != torch.complex32 for x in results))
        if op.is_view or "empty" in name or torch.Tag.inplace_view in op.tags:
            return result
        given = dict(zip((each.name for each in op._schema.arguments), args, strict=False)) | kwargs
        for argument in op._schema.arguments:
            if argument.is_write:
                others = _tensors([x for key, x in given.items() if key != argument.name])
                for written in _tensors(given[argument.name]):
                    _require_defined_write(op, written, others)
                    results.append(written)
        operands = _tensors(given)
        if name in ("_to_copy", "copy_"):
            _require_defined_cast(operands[-1], results[0].dtype)
        _require(not (name.startswith("div") and results[0].is_complex()))
        whole = any(x.dtype in _HALVES for x in operands + results)
        numbers = [x for x in tree_leaves(given) if isinstance(x, float)]
        _require(not whole or all(x.is_integer() for x in numbers))
        _require(all(_is_tame(x, whole) for x in (results + operands if whole else results)))
        return result


class _Wary(Machine):
    """Lets rough results through only where a tolerance makes sense."""

    def _steady(self, compute, x):
        with _disable_current_modes():
            results = compute(x)
            _require(all(y.dtype != torch.complex32 for y in results))
            results = [_parts(y) for y in results]
            _require(all(y.numel() <= _MOST_ELEMENTS and y.abs().lt(1e4).all() for y in results))
            if x.dtype in TOLERANCES:
                # Nor at a pole or a jump, nor where the CPU's own rounding has a say.
                wide = x.detach().to(torch.complex128 if x.is_complex() else torch.float64)
                # On a branch cut a zero's sign decides, and the CPU's varies with vector widths.
                direction = 1 + 1j if x.is_complex() else self._weights(wide)
                for nudge in (0, 1e-7, -1e-7):
                    others = compute(wide + nudge * direction)
                    for y, other in zip(results, others, strict=False):
                        margin = max(TOLERANCES[x.dtype] / 8, 1e-5)
                        _require(torch.allclose(y, _parts(other), rtol=margin, atol=margin))
            return results

    def near(self, function, x):
        self._steady(lambda x: Machine.near(self, function, x), x)

    def rounded(self, function, x):
        (values,) = self._steady(lambda x: [function(x.detach())], x)
        with _disable_current_modes():
            result = super().rounded(function, x)
            if values.numel() and result.dtype in TOLERANCES:
                margin = TOLERANCES[result.dtype] * (1 + values.abs().max())
                _require(((values - values.round()).abs() < 0.5 - margin).all())
            _require(_is_tame(result, whole=True))
            return result


class Draft:
    """A program that grows by the statements that are fit for it."""

    def __init__(self):
        self.program, self.machine = [], _Wary("cpu")
        self.has_bounded_sizes = False

    def tensors(self):
        return self.machine.tensors()

    def _is_fair(self, statement, error):
        if statement.startswith("with recovery()"):
            # On an empty tensor, the CPU's index_fill_ stumbles before it looks at the index.
            return bool(_LATE.search(str(error))) and "setStorage" not in str(error)
        # With bounded sizes, errors that depend on a size are late too.
        return (
            isinstance(error, RuntimeError | IndexError | ValueError | TypeError)
            and not (self.has_bounded_sizes or "bounded_shapes" in statement)
            and not _LATE.search(str(error))
            and not re.search(r"\b(near|rounded|backward|gradients)\(", statement)
        )

    def offer(self, statement, may_raise=True):
        """Returns whether it was taken."""
        before, needed = self.tensors(), _operands(statement)
        if not before.keys() >= set(needed):
            return False
        if self.has_bounded_sizes and (
            any(_skips_a_dim(statement, before[name]) for name in needed)
            or any(_regroups_by_chance(statement, before[name]) for name in needed)
            or _may_broadcast_bounded_sizes(statement, before)
        ):
            return False
        with _Watch() as watch:
            error = self.machine.run(statement)
        if error is None and statement.startswith("with recovery()"):
            error = Unfit()
        # A write that fails may have been done in part.
        is_clean = not watch.has_written or statement.startswith("with recovery()")
        if error is None or (may_raise and is_clean and self._is_fair(statement, error)):
            self.program.append(statement)
            self.has_bounded_sizes |= "bounded_shapes" in statement
            return True
        if watch.has_written or "backward" in statement:
            self.machine = Machine("cpu")
            for kept in self.program:
                self.machine.run(kept)
            tensors, step = self.machine.tensors(), self.machine.names.get("i")
            self.machine = _Wary("cpu")
            self.machine.names |= {**tensors, "i": step}
        return False


def vetted(program):
    draft = Draft()
    for statement in program:
        draft.offer(statement)
    return draft.program
