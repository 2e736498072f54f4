"""Fully sharded data parallelism among replicas."""

from torch_xla.distributed.fsdp import wrap
from torch_xla.distributed.fsdp._consolidate import (
    consolidate_sharded_model_checkpoints,
    consolidate_sharded_state_dicts,
)
from torch_xla.distributed.fsdp._module import XlaFullyShardedDataParallel
from torch_xla.distributed.fsdp.utils import checkpoint_module

__all__ = [
    "XlaFullyShardedDataParallel",
    "checkpoint_module",
    "consolidate_sharded_model_checkpoints",
    "consolidate_sharded_state_dicts",
    "wrap",
]
