"""An exported model in memory: its StableHLO, its weights, and how the two are called."""

import re
from dataclasses import dataclass, field
from typing import Any

import torch

from torch_xla._compile.export import aliases, artifacts, structure

_MLIR_TYPES = {
    torch.bool: "i1",
    torch.uint8: "ui8",
    torch.uint16: "ui16",
    torch.uint32: "ui32",
    torch.uint64: "ui64",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.complex64: "complex<f32>",
    torch.complex128: "complex<f64>",
}
_DTYPES = {name: dtype for dtype, name in _MLIR_TYPES.items()}
_TENSOR = re.compile(r"(?:%\w+: )?tensor<((?:[0-9]{1,18}x)*)(\w+|complex<\w+>)>")
_MAIN = re.compile(r"^ *func\.func @main\(([^()\n]*)\)(?: -> \(?([^()\n]*?)\)?)? \{$", re.MULTILINE)

# In the order of the core's `lower::Raises`.
ERRORS = {error.__name__: error for error in (RuntimeError, IndexError, ValueError)}

Type = tuple[torch.dtype, tuple[int, ...]]


def type_of(tensor: torch.Tensor) -> Type:
    return tensor.dtype, tuple(tensor.shape)


def _types_in(text: str) -> list[Type]:
    types = []
    for item in filter(None, text.split(", ")):
        found = _TENSOR.fullmatch(item)
        if found is None or found[2] not in _DTYPES:
            raise ValueError(f"its `main` has the unknown type {item[:80]!r}")
        types.append((_DTYPES[found[2]], tuple(map(int, found[1].split("x")[:-1]))))
    return types


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


def _is_check(check: Any) -> bool:
    match check:
        case {"raises": str(error), "message": str(), "details": int(count)}:
            return error in ERRORS and count >= 0
    return False


@dataclass
class Program:
    """`main` takes the inputs, the weights and then, if `keys` is not 0, so many random int64s.

    It gives the outputs, the new value of each parameter in `writes` and then, if there are
    `checks`, one int64 vector: for each, a number that is 0 unless it failed, and its details.

    Making one raises ValueError unless all of this fits together.
    """

    code: bytes | str  # a portable artifact; text, if a folder of version 1 had it
    weights: dict[str, torch.Tensor]
    args: structure.Structure
    kwargs: structure.Structure
    outputs: structure.Structure
    writes: list[int]
    keys: int
    checks: list[dict[str, Any]]
    shared_outputs: aliases.Aliases = field(default_factory=list)

    def __post_init__(self) -> None:
        self.text = self.code if isinstance(self.code, str) else artifacts.to_text(self.code)
        main = _MAIN.search(self.text)
        if main is None or self.text.count("func.func") - self._quoted("func.func") != 1:
            raise ValueError("its StableHLO has no single function `main`")
        self.parameter_types, self.result_types = _types_in(main[1]), _types_in(main[2] or "")
        inputs = structure.indices_in(self.args) + structure.indices_in(self.kwargs)
        outputs = structure.indices_in(self.outputs)
        self.input_count, self.output_count = len(inputs), len(outputs)
        _require(
            inputs == list(range(len(inputs))) and outputs == list(range(len(outputs))),
            "its tensors are not numbered in order",
        )
        _require(type(self.keys) is int and self.keys >= 0, "its number of keys is no count")
        _require(
            isinstance(self.checks, list) and all(map(_is_check, self.checks)),
            "its checks are malformed",
        )
        self._check_parameters()
        self._check_results()
        parameters = self.parameter_types[: self.input_count + len(self.weights)]
        _require(
            aliases.are_valid(self.shared_outputs, parameters, self.result_types[: len(outputs)]),
            "its shared outputs are malformed",
        )

    def artifact(self) -> bytes:
        return artifacts.from_text(self.code) if isinstance(self.code, str) else self.code

    def _quoted(self, word: str) -> int:
        """Locations hold the user's text, which may say anything."""
        return sum(line.partition(" loc(")[2].count(word) for line in self.text.splitlines())

    def _check_parameters(self) -> None:
        expected = [type_of(weight) for weight in self.weights.values()]
        expected += [(torch.int64, (self.keys,))] if self.keys else []
        _require(
            len(self.parameter_types) >= self.input_count
            and self.parameter_types[self.input_count :] == expected,
            "its inputs and weights are not what its StableHLO takes",
        )

    def _check_results(self) -> None:
        places = range(self.input_count + len(self.weights))
        _require(
            isinstance(self.writes, list)
            and all(type(place) is int and place in places for place in self.writes),
            "it writes to something that it does not have",
        )
        expected = [self.parameter_types[place] for place in self.writes]
        length = sum(1 + check["details"] for check in self.checks)
        expected += [(torch.int64, (length,))] if self.checks else []
        _require(
            len(self.result_types) >= self.output_count
            and self.result_types[self.output_count :] == expected,
            "its outputs are not what its StableHLO gives",
        )
