"""Outputs that share memory with an argument, a weight or each other.

`main` gives each as an array of its own. A group says how to make views of them again:
{"parameter": the one that they lie in, or None, "views": [{"output": its index, ...}, ...]}.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch

from torch_xla import _XLAC
from torch_xla._compile.export import memory
from torch_xla._compile.export.memory import View

Aliases = list[dict[str, Any]]
_Type = tuple[torch.dtype, tuple[int, ...]]


def _group(parameter: int | None, outputs: list[int], views: list[View]) -> dict[str, Any]:
    described = [
        {"output": i, "start": v.start, "strides": list(v.strides), "conj": v.conj, "neg": v.neg}
        for i, v in zip(outputs, views, strict=True)
    ]
    return {"parameter": parameter, "views": described}


def find(outputs: Sequence[torch.Tensor], parameters: Sequence[torch.Tensor]) -> Aliases:
    plain = defaultdict(list)
    for i, parameter in enumerate(parameters):
        if (view := View.of(parameter)).is_plain():
            plain[_XLAC._xla_get_tensor_id(parameter)].append((i, view))
    found: dict[tuple[int, int | None], dict[int, View]] = defaultdict(dict)
    for i, output in enumerate(outputs):
        if output.device.type == "xla" and output.numel() > 0:
            storage, view = _XLAC._xla_get_tensor_id(output), View.of(output)
            around = (
                (place, whole.start)
                for place, whole in plain[storage]
                if whole.start <= view.start
                and view.end <= whole.end
                and (view.start - whole.start) % view.dtype.itemsize == 0
            )
            place, start = next(around, (None, 0))
            found[storage, place][i] = view.moved(-start)
    return [
        _group(place, [*views], [*views.values()])
        if place is not None
        else _group(None, [*views], memory.from_the_start([*views.values()]))
        for (_, place), views in found.items()
        if place is not None or len(views) > 1
    ]


def _view(described: dict[str, Any], dtype: torch.dtype, shape: Sequence[int]) -> View:
    place = tuple(described["strides"]), described["start"]
    return View(dtype, tuple(shape), *place, described["conj"], described["neg"])


def _fits(described: Any, outputs: Sequence[_Type], size: int) -> bool:
    match described:
        case {"output": int(i), "start": int(), "strides": list(), "conj": bool(), "neg": bool()}:
            numbers = [i, described["start"], *described["strides"]]
            if all(type(n) is int and 0 <= n < 2**63 for n in numbers) and i < len(outputs):
                view = _view(described, *outputs[i])
                return len(view.strides) == len(view.shape) and view.end <= size
    return False


def are_valid(aliases: Any, parameters: Sequence[_Type], outputs: Sequence[_Type]) -> bool:
    def is_valid(group: Any) -> bool:
        match group:
            case {"parameter": None, "views": [_, *_] as views}:
                return all(_fits(view, outputs, 2**62) for view in views)
            case {"parameter": int(i), "views": list(views)} if 0 <= i < len(parameters):
                size = parameters[i][0].itemsize * torch.Size(parameters[i][1]).numel()
                return all(_fits(view, outputs, size) for view in views)
        return False

    return isinstance(aliases, list) and all(map(is_valid, aliases))


def restore(
    aliases: Aliases, parameters: Sequence[torch.Tensor], outputs: list[torch.Tensor]
) -> None:
    """An argument that is laid out otherwise, or is on another device, cannot be shared."""
    for group in aliases:
        places = [described["output"] for described in group["views"]]
        values = [outputs[place] for place in places]
        views = [_view(d, v.dtype, v.shape) for d, v in zip(group["views"], values, strict=True)]
        base = None if group["parameter"] is None else parameters[group["parameter"]]
        if base is not None and base.device == values[0].device and View.of(base).is_plain():
            shared = [view.moved(View.of(base).start).on(base) for view in views]
        else:
            shared = memory.in_one_storage(views, values) if len(views) > 1 else values
        for place, output in zip(places, shared, strict=True):
            outputs[place] = output
