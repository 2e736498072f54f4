"""One program on many devices, known as `xs`: say how a few tensors are split, and XLA follows."""

from torch_xla.distributed.spmd._dtensor import xla_distribute_module, xla_distribute_tensor
from torch_xla.distributed.spmd._marking import (
    ShardingSpec,
    clear_sharding,
    disable_manual_sharding,
    enable_manual_sharding,
    mark_sharding,
    mark_sharding_with_gradients,
)
from torch_xla.distributed.spmd._mesh import (
    HybridMesh,
    Mesh,
    PartitionSpec,
    get_1d_mesh,
    get_global_mesh,
    set_global_mesh,
)
from torch_xla.distributed.spmd._tensor import ShardingType, XLAShard, XLAShardedTensor

__all__ = [
    "HybridMesh",
    "Mesh",
    "PartitionSpec",
    "ShardingSpec",
    "ShardingType",
    "XLAShard",
    "XLAShardedTensor",
    "clear_sharding",
    "disable_manual_sharding",
    "enable_manual_sharding",
    "get_1d_mesh",
    "get_global_mesh",
    "mark_sharding",
    "mark_sharding_with_gradients",
    "set_global_mesh",
    "xla_distribute_module",
    "xla_distribute_tensor",
]
