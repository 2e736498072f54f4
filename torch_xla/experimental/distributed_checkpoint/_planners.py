from typing import Any

import torch
from torch.distributed import checkpoint as dcp

from torch_xla import _steps


class SPMDSavePlanner(dcp.DefaultSavePlanner):
    """Saves each tensor whole. The host holds one at a time, and the shards stay where they are."""

    def resolve_data(self, write_item: dcp.WriteItem) -> Any:
        data = super().resolve_data(write_item)
        if isinstance(data, torch.Tensor) and data.device.type == "xla":
            return data.detach().cpu()
        return data


class SPMDLoadPlanner(dcp.DefaultLoadPlanner):
    """Loads into tensors in place. Each keeps its own sharding, whatever was saved.

    A tensor that was saved in pieces is put together on the host and uploaded once, so that loading
    compiles nothing.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._staged: dict[str, tuple[torch.Tensor, int]] = {}  # and how many elements it lacks

    def resolve_tensor(self, read_item: dcp.ReadItem) -> torch.Tensor:
        target, name = self.lookup_tensor(read_item.dest_index), read_item.dest_index.fqn
        if target.device.type == "xla":
            if name not in self._staged:
                empty = torch.empty(target.shape, dtype=target.dtype, device="cpu")
                self._staged[name] = empty, target.numel()
            target = self._staged[name][0]
        part: torch.Tensor = self.transform_tensor(read_item, target)
        return part

    def commit_tensor(self, read_item: dcp.ReadItem, tensor: torch.Tensor) -> None:
        name = read_item.dest_index.fqn
        if name not in self._staged:
            return
        whole, missing = self._staged.pop(name)
        if missing > tensor.numel():
            self._staged[name] = whole, missing - tensor.numel()
        else:
            self.lookup_tensor(read_item.dest_index).detach().copy_(whole)


@torch.no_grad()
def prime_optimizer(optimizer: torch.optim.Optimizer) -> torch.optim.Optimizer:
    """Makes a new optimizer create its state, so that a checkpoint has tensors to load into.

    It takes one step with gradients of zero, and puts the parameters and their gradients back.
    """
    parameters = [p for group in optimizer.param_groups for p in group["params"] if p.requires_grad]
    before = [(parameter.clone(), parameter.grad) for parameter in parameters]
    for parameter in parameters:
        parameter.grad = torch.zeros_like(parameter)
    optimizer.step()
    for parameter, (value, gradient) in zip(parameters, before, strict=True):
        parameter.copy_(value)
        parameter.grad = gradient
    before.clear()
    _steps.sync(wait=True)
    return optimizer
