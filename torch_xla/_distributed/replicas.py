"""Where this process stands among the replicas, and how it finds the others.

A replica is a process with one device. `torchrun` and `torch_xla.launch` both describe the layout
in the same environment variables.
"""

import datetime
import functools
import ipaddress
import os
import socket
from typing import NamedTuple

import torch.distributed as dist

from torch_xla import _XLAC
from torch_xla._compat.dynamo import uncompiled

STORE_VARIABLE = "XLA_RENDEZVOUS_FILE"


class Place(NamedTuple):
    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 1
    host: int = 0

    def variables(self) -> dict[str, str]:
        names = "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_RANK"
        return dict(zip(names, map(str, self), strict=True))


def is_worker() -> bool:
    """Whether a launcher started this process."""
    return bool(os.environ.get("RANK") and os.environ.get("WORLD_SIZE"))


@uncompiled
def place() -> Place:
    if not is_worker():
        return Place()
    setting = _XLAC._count_setting
    rank, size = setting("RANK", 0), setting("WORLD_SIZE", 1)
    if rank >= size:
        raise ValueError(f"RANK is {rank}, but WORLD_SIZE is only {size}.")
    local_size = max(setting("LOCAL_WORLD_SIZE", size), 1)
    local_rank = setting("LOCAL_RANK", rank % local_size)
    return Place(rank, size, local_rank, local_size, setting("GROUP_RANK", rank // local_size))


def timeout() -> datetime.timedelta:
    """How long a replica waits for the others."""
    return datetime.timedelta(seconds=max(_XLAC._count_setting("XLA_COLLECTIVE_TIMEOUT", 1800), 1))


def on_loopback() -> bool:
    """Whether the replicas were told to meet on this machine alone."""
    address = os.environ.get("MASTER_ADDR", "localhost")
    if STORE_VARIABLE in os.environ or address == "localhost":
        return True
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


def _tcp_store(here: Place) -> dist.Store:
    address, port = os.environ.get("MASTER_ADDR"), _XLAC._count_setting("MASTER_PORT", 0)
    if not address or not port:
        raise RuntimeError(
            f"WORLD_SIZE is {here.size}, but MASTER_ADDR and MASTER_PORT do not say where the "
            "replicas meet. Start the program with torchrun or torch_xla.launch."
        )
    connect = functools.partial(dist.TCPStore, address, port, timeout=timeout())
    if here.rank != 0 or os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True":
        return connect()
    if dist.is_initialized():  # then its store holds the port, and is shared
        return connect(is_master=True, multi_tenant=True, wait_for_workers=False)
    # Left to itself, the store would listen on every interface.
    family, _, _, _, endpoint = socket.getaddrinfo(address, port, type=socket.SOCK_STREAM)[0]
    listener = socket.create_server(endpoint if on_loopback() else ("", port), family=family)
    return connect(
        is_master=True,
        multi_tenant=True,
        wait_for_workers=False,
        master_listen_fd=listener.detach(),
    )


@functools.cache
def store() -> dist.Store:
    """Keys and values that all replicas see."""
    here = place()
    if here.size == 1:
        return dist.HashStore()
    if path := os.environ.get(STORE_VARIABLE):
        shared: dist.Store = dist.FileStore(path)
        shared.set_timeout(timeout())
    else:
        shared = _tcp_store(here)
    # torchrun's store outlives the workers that it restarts.
    attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
    return dist.PrefixStore(f"torch_xla/{attempt}", shared)
