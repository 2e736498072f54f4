import dataclasses
import enum
import math
from collections.abc import Sequence
from types import EllipsisType
from typing import Any, Self

import torch

from torch_xla import _XLAC, runtime
from torch_xla._compat import private
from torch_xla._core import nested
from torch_xla._distributed import spmd


class ShardingType(enum.IntEnum):
    """Numbered as in XLA."""

    REPLICATED = 0
    TILED = 3
    PARTIAL = 5
    UNKNOWN = 6


@dataclasses.dataclass
class XLAShard:
    """A copy on the CPU of what one device holds."""

    data: torch.Tensor  # all shards have one size, so the last ones may end in padding
    indices: list[slice] | EllipsisType  # its place in the whole tensor
    shard_device: str
    replica_id: int  # among the devices that hold the same shard

    @property
    def unpadded_data(self) -> torch.Tensor:
        if isinstance(self.indices, EllipsisType):
            return self.data
        return self.data[tuple(slice(part.stop - part.start) for part in self.indices)]


class XLAShardedTensor(torch.Tensor):
    """An alias of an xla tensor that shows its shards. Ops on it give plain tensors."""

    __torch_function__ = private.no_torch_function  # type: ignore[assignment]

    def __new__(cls, elem: torch.Tensor) -> Self:
        if elem.device.type != "xla":
            raise ValueError(f"Expected an xla tensor, but got one on {elem.device}.")
        alias = elem.as_subclass(cls)
        alias.__dict__["_source"] = unwrap_sharded_tensor(elem)
        return alias

    @property
    def global_tensor(self) -> torch.Tensor:
        """The tensor that this was made from."""
        source: torch.Tensor = self.__dict__["_source"]
        is_own_leaf = self.requires_grad and self.is_leaf
        return self.as_subclass(torch.Tensor) if is_own_leaf else source

    def detach(self) -> Self:
        """Keeps the type, as `nn.Parameter` demands."""
        return type(self)(super().detach())

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        copy = type(self)(torch.empty_like(self).copy_(super().detach()))
        if isinstance(self, torch.nn.Parameter):
            return torch.nn.Parameter(copy, self.requires_grad)
        return copy.requires_grad_(self.requires_grad)  # type: ignore[return-value]

    def __reduce_ex__(self, protocol: object) -> object:  # type: ignore[override]
        """A file holds a plain tensor, which `torch.load` accepts anywhere."""
        return super().detach().requires_grad_(self.requires_grad).__reduce_ex__(protocol)

    @property
    def local_shards(self) -> list[XLAShard]:
        """One for each device. It computes the tensor."""
        if not spmd.is_partitioned():
            return [XLAShard(super().detach().cpu(), ..., f"{runtime.device_type()}:0", 0)]
        (counts, tiles), pieces = _XLAC._shards(self)
        shards = []
        for device, (tile, piece) in enumerate(zip(tiles, pieces, strict=True)):
            indices = [
                slice(min(index * length, size), min((index + 1) * length, size), 1)
                for index, length, size in zip(tile, piece.shape, self.shape, strict=True)
            ]
            place = indices if math.prod(counts) > 1 else ...
            name = f"{runtime.device_type()}:{device}"
            shards.append(XLAShard(piece, place, name, tiles[:device].count(tile)))
        return shards

    def load_local_shards_(self, shards: Sequence[XLAShard]) -> None:
        """Overwrites the tensor from shards like its `local_shards`."""
        whole = torch.empty(self.shape, dtype=self.dtype, device="cpu")
        is_given = torch.zeros_like(whole, dtype=torch.bool)
        for shard in shards:
            place = ... if isinstance(shard.indices, EllipsisType) else tuple(shard.indices)
            whole[place], is_given[place] = shard.unpadded_data, True
        if not is_given.all():
            raise ValueError(f"The {len(shards)} shards leave a part of the tensor out.")
        super().detach().copy_(whole)

    @property
    def sharding_spec(self) -> str:
        """In XLA's notation, such as `'{devices=[2,2]0,1,2,3}'`; empty while it is open."""
        return spmd.sharding_spec(self)

    @property
    def sharding_type(self) -> ShardingType:
        spec = self.sharding_spec
        if not spec.startswith("{devices"):
            return ShardingType.REPLICATED if spec else ShardingType.UNKNOWN
        return ShardingType.PARTIAL if "replicate" in spec else ShardingType.TILED


def unwrap_sharded_tensor(t: torch.Tensor) -> torch.Tensor:
    return t.global_tensor if isinstance(t, XLAShardedTensor) else t


def wrap_if_sharded(x: Any) -> Any:
    """An `XLAShardedTensor` of an xla tensor that has a sharding. Anything else as it is."""
    if isinstance(x, XLAShardedTensor) or not nested.is_on_xla(x) or not spmd.sharding_spec(x):
        return x
    return XLAShardedTensor(x)
