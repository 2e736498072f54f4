"""Parameters of which each replica keeps another part, as under FSDP."""

from collections.abc import Sequence

import torch

from torch_xla._group import Group


def mark_split_among_all(parameter: torch.Tensor) -> None:
    vars(parameter)["_is_split_among_all"] = True


def is_split_among_all(parameter: torch.Tensor) -> bool:
    """Then its gradient has been averaged, and differs from replica to replica."""
    return "_is_split_among_all" in vars(parameter)


@torch.no_grad()
def clip_joint_norm(
    replicas: Group, shards: Sequence[torch.Tensor], max_norm: float, norm_type: float
) -> torch.Tensor:
    gradients = [shard.grad for shard in shards if shard.grad is not None]
    own = torch.nn.utils.get_total_norm(gradients, norm_type)
    norm: torch.Tensor = torch.linalg.vector_norm(replicas.gather(own), norm_type)
    torch.nn.utils.clip_grads_with_norm_(shards, max_norm, norm)
    return norm
