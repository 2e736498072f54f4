"""Checkpoints in the format of `torch.distributed.checkpoint`, which any mesh can load."""

from torch_xla.experimental.distributed_checkpoint._manager import CheckpointManager
from torch_xla.experimental.distributed_checkpoint._planners import (
    SPMDLoadPlanner,
    SPMDSavePlanner,
    prime_optimizer,
)

__all__ = ["CheckpointManager", "SPMDLoadPlanner", "SPMDSavePlanner", "prime_optimizer"]
