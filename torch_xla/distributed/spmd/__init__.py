"""One program on many devices, known as `xs`: say how a few tensors are split, and XLA follows."""

from torch_xla.distributed.spmd._dtensor import xla_distribute_module, xla_distribute_tensor
from torch_xla.distributed.spmd._layers import (
    apply_backward_optimization_barrier,
    xla_patched_nn_linear_forward,
)
from torch_xla.distributed.spmd._manual import disable_manual_sharding, enable_manual_sharding
from torch_xla.distributed.spmd._marking import (
    MarkShardingFunction,
    ShardingSpec,
    clear_sharding,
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
from torch_xla.distributed.spmd._tensor import (
    ShardingType,
    XLAShard,
    XLAShardedTensor,
    unwrap_sharded_tensor,
    wrap_if_sharded,
)

__all__ = [
    "HybridMesh",
    "MarkShardingFunction",
    "Mesh",
    "PartitionSpec",
    "ShardingSpec",
    "ShardingType",
    "XLAShard",
    "XLAShardedTensor",
    "apply_backward_optimization_barrier",
    "clear_sharding",
    "disable_manual_sharding",
    "enable_manual_sharding",
    "get_1d_mesh",
    "get_global_mesh",
    "mark_sharding",
    "mark_sharding_with_gradients",
    "set_global_mesh",
    "unwrap_sharded_tensor",
    "wrap_if_sharded",
    "xla_distribute_module",
    "xla_distribute_tensor",
    "xla_patched_nn_linear_forward",
]
