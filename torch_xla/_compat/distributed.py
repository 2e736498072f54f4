"""What the process groups and FSDP need of PyTorch's private names, in each version."""

import datetime
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch._C import _distributed_c10d as c10d

from torch_xla._compat.wrapping import Function, wraps

_Class = TypeVar("_Class", bound=type)

_OTHER_NAMES = {
    # before 2.13
    "_allgather_base": "all_gather_single",
    "allgather_into_tensor_coalesced": "all_gather_single_coalesced",
    "_reduce_scatter_base": "reduce_scatter_single",
    "reduce_scatter_tensor_coalesced": "reduce_scatter_single_coalesced",
    "alltoall_base": "all_to_all_single",
    # since 2.14
    "gather_into_tensor": "gather_single",
    "recvAnysource": "recv_anysource",
}


def _get_backend(group: dist.ProcessGroup, device: torch.device) -> Any:
    """Since 2.14, PyTorch asks a group that is written in Python too what its backend can do."""
    if device.type != "xla":
        return dist.ProcessGroup._get_backend(group, device)
    return SimpleNamespace(supports_coalescing=False, supports_splitting=False)


def with_all_method_names(process_group: _Class) -> _Class:
    process_group._get_backend = _get_backend  # type: ignore[attr-defined]
    for other, name in _OTHER_NAMES.items():
        setattr(process_group, other, getattr(process_group, name))
    return process_group


def finished_work(result: object) -> dist.Work:
    future: torch.futures.Future[object] = torch.futures.Future()
    future.set_result(result)
    work: dist.Work = c10d._create_work_from_future(future)  # type: ignore[attr-defined]
    return work


def gloo_on_loopback(
    store: dist.Store, rank: int, size: int, timeout: datetime.timedelta
) -> dist.ProcessGroupGloo:
    options = dist.ProcessGroupGloo._Options()  # type: ignore[attr-defined]
    options._devices = [dist.ProcessGroupGloo.create_device(hostname="127.0.0.1")]
    options._timeout = timeout
    return dist.ProcessGroupGloo(store, rank, size, options)


def register_group(name: str, store: dist.Store, gloo: dist.ProcessGroupGloo) -> dist.ProcessGroup:
    """C++ finds the group by its name for as long as the result is kept."""
    group = dist.ProcessGroup(store, gloo.rank(), gloo.size())
    group._register_backend(torch.device("cpu"), dist.ProcessGroup.BackendType.GLOO, gloo)
    c10d._register_process_group(dist.distributed_c10d.GroupName(name), group)
    return group


def wrap_total_norm(wrapper: Function) -> None:
    """For `get_total_norm`, and for `clip_grad_norm_` by whatever name it was imported."""
    wrapped = wraps(torch.nn.utils.clip_grad, "_get_total_norm")(wrapper)
    torch.nn.utils.get_total_norm = wrapped


def wrap_recomputations(adapt: Callable[[Function], Function]) -> None:
    """`adapt` is called as a checkpoint without reentry begins, on the function to run again."""
    from torch.utils import checkpoint

    @wraps(checkpoint._CheckpointFrame, "__init__")
    def begin(
        original: Function, self: Any, run_again: Function, *args: Any, **kwargs: Any
    ) -> None:
        original(self, adapt(run_again), *args, **kwargs)
