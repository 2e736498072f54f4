import math
import numbers
import operator
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from torch_xla import _XLAC

_Axis: TypeAlias = int | str
PartitionSpec: TypeAlias = Sequence[_Axis | Sequence[_Axis] | None]


class Mesh:
    """All devices, arranged as an array of `mesh_shape` whose axes may have names."""

    def __init__(
        self,
        device_ids: Sequence[int] | npt.NDArray[Any],
        mesh_shape: Sequence[int],
        axis_names: Sequence[str] | None = None,
    ) -> None:
        self.device_ids = np.array(device_ids).reshape(-1)
        self.mesh_shape = tuple(map(operator.index, mesh_shape))
        self.axis_names = None if axis_names is None else tuple(axis_names)
        ids, count = self.device_ids.tolist(), _XLAC._real_device_count()
        if sorted(ids) != list(range(count)) or self.device_ids.dtype.kind not in "iu":
            raise ValueError(
                f"A mesh has to name each of the {count} devices once, but device_ids is {ids}. "
                "On the CPU, CPU_NUM_DEVICES sets their number."
            )
        if math.prod(self.mesh_shape) != count or any(size < 1 for size in self.mesh_shape):
            raise ValueError(f"The shape {self.mesh_shape} does not hold {count} devices.")
        names = self.axis_names
        if names is not None and not len(names) == len(set(names)) == len(self.mesh_shape):
            raise ValueError(f"Expected {len(self.mesh_shape)} distinct axis names, not {names}.")

    def size(self) -> int:
        return len(self.device_ids)

    def shape(self) -> OrderedDict[_Axis, int]:
        names: Sequence[_Axis] = self.axis_names or range(len(self.mesh_shape))
        return OrderedDict(zip(names, self.mesh_shape, strict=True))

    def get_logical_mesh(self) -> npt.NDArray[Any]:
        return self.device_ids.reshape(self.mesh_shape)

    def get_axis_name_idx(self, name: str) -> int | None:
        return self.axis_names.index(name) if self.axis_names and name in self.axis_names else None

    def __repr__(self) -> str:
        return f"Mesh({self.device_ids.tolist()}, {self.mesh_shape}, {self.axis_names})"

    def _position(self, axis: object) -> int:
        if isinstance(axis, numbers.Integral) and 0 <= int(axis) < len(self.mesh_shape):
            return int(axis)
        if isinstance(axis, str) and (position := self.get_axis_name_idx(axis)) is not None:
            return position
        raise ValueError(f"The partition spec names the axis {axis!r}, which {self} lacks.")

    def _axes(self, spec: PartitionSpec) -> list[list[int]]:
        """For each dimension, the positions of the axes that split it."""
        if not isinstance(spec, tuple | list):
            raise ValueError(f"A partition spec is a tuple, an entry a dimension, not {spec!r}.")
        listed = [entry if isinstance(entry, tuple | list) else [entry] for entry in spec]
        axes = [[self._position(axis) for axis in entry if axis is not None] for entry in listed]
        used = [axis for entry in axes for axis in entry]
        if len(set(used)) < len(used):
            raise ValueError(f"The partition spec {spec} uses an axis of the mesh twice.")
        return axes


class HybridMesh(Mesh):
    """A mesh whose axes span `ici_mesh_shape` within a slice and `dcn_mesh_shape` across slices.

    The devices of one slice are taken to be numbered consecutively.
    """

    def __init__(
        self,
        *,
        ici_mesh_shape: Sequence[int],
        dcn_mesh_shape: Sequence[int] | None = None,
        axis_names: Sequence[str] | None = None,
    ) -> None:
        inner, rank = tuple(ici_mesh_shape), len(ici_mesh_shape)
        outer = (1,) * rank if dcn_mesh_shape is None else tuple(dcn_mesh_shape)
        if len(outer) != rank:
            raise ValueError(f"The shapes {inner} and {outer} differ in length.")
        ids = np.arange(math.prod(outer + inner)).reshape(outer + inner)
        interleaved = ids.transpose([axis + half for axis in range(rank) for half in (0, rank)])
        super().__init__(interleaved, list(map(operator.mul, outer, inner)), axis_names)


_global_mesh: Mesh | None = None


def set_global_mesh(mesh: Mesh | None) -> None:
    """The mesh for the functions that are given none."""
    global _global_mesh
    _global_mesh = mesh


def get_global_mesh() -> Mesh | None:
    return _global_mesh


def get_1d_mesh(axis_name: str | None = None) -> Mesh:
    count = _XLAC._real_device_count()
    return Mesh(range(count), (count,), None if axis_name is None else (axis_name,))


def or_global(mesh: Mesh | None) -> Mesh:
    mesh = _global_mesh if mesh is None else mesh
    if not isinstance(mesh, Mesh):
        raise ValueError(f"Expected a Mesh, as an argument or from set_global_mesh, not {mesh!r}.")
    return mesh
