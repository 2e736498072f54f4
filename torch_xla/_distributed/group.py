"""Groups of replicas, and the four exchanges from which all collectives are made.

Each exchange is an op whose CPU kernel calls Gloo (src/device/own_ops/collectives.cpp), so on the
device it is recorded and run like any other. Where the replicas' clients have met, those of all
replicas are lowered to XLA's own collectives.
"""

import atexit
import datetime
import functools
import itertools
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence

import torch
import torch.distributed as dist

from torch_xla import _XLAC
from torch_xla._compat import distributed as compat
from torch_xla._distributed import replicas as _replicas
from torch_xla.experimental import plugins

Groups = Sequence[Sequence[int]] | None
_Tensors = Sequence[torch.Tensor]


class _Turn:
    """The tensor that every exchange writes, which keeps them in the order of their calls.

    It is 1 just before an exchange and 0 after it. If an earlier op has failed, the write of that 1
    is undone like any other, and no bad data reaches the other replicas.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._tensor: torch.Tensor | None = None
        self._is_pending = False

    def take(self, device: torch.device) -> torch.Tensor:
        if self._tensor is None or self._tensor.device != device:
            self.finish()
        if device.type == "cpu":
            return torch.ones((), dtype=torch.int64, device="cpu")
        if self._tensor is None or self._tensor.device != device:
            with torch.inference_mode(False):
                self._tensor = torch.zeros((), dtype=torch.int64, device="cpu").to(device)
        self._is_pending = True
        return self._tensor.add_(1)

    def finish(self) -> None:
        with self.lock:
            if not self._is_pending or self._tensor is None or _XLAC._is_forked():
                return
            self._is_pending = False
            was_full = _XLAC._exchange_full_graph(False)
            try:
                self._tensor.cpu()
            finally:
                _XLAC._exchange_full_graph(was_full)


_turn = _Turn()


def finish_exchanges() -> None:
    """Runs those that are pending. Whoever waits for another replica has to call this first."""
    _turn.finish()


def _finish_at_exit() -> None:
    try:
        finish_exchanges()
    except Exception:
        _XLAC._fail_at_exit()  # Python prints the error, but would keep the status
        raise


def connect(
    store: dist.Store, rank: int, size: int, timeout: datetime.timedelta
) -> dist.ProcessGroupGloo:
    finish_exchanges()
    if "GLOO_SOCKET_IFNAME" in os.environ or not _replicas.on_loopback():
        return dist.ProcessGroupGloo(store, rank, size, timeout)
    return compat.gloo_on_loopback(store, rank, size, timeout)


class Group:
    """Replicas that exchange tensors, on the device or on the CPU. Results are new tensors."""

    _numbers = itertools.count()
    members: tuple[int, ...] = ()  # the replicas' ordinals, where `group_of` has made it

    def __init__(
        self, store: dist.Store, rank: int, size: int, timeout: datetime.timedelta
    ) -> None:
        self.rank, self.size = rank, size
        self._name = f"torch_xla/{next(self._numbers)}"
        if size > 1:
            if plugins._clients_meet():
                _XLAC._device_count()  # which waits for all, so none may be left waiting elsewhere
            self.gloo = connect(store, rank, size, timeout)
            self._registered = compat.register_group(self._name, store, self.gloo)
            atexit.unregister(_finish_at_exit)
            atexit.register(_finish_at_exit)

    @functools.cached_property
    def _for_xla(self) -> list[int]:
        """The replicas, if XLA can exchange among them."""
        is_whole = self.size == _replicas.place().size and plugins._clients_meet()
        return list(self.members or range(self.size)) if is_whole else []

    def _call(
        self,
        op: Callable[..., object],
        device: torch.device,
        *arguments: object,
        by_xla: bool = True,
    ) -> object:
        with _turn.lock, torch.no_grad():
            return op(_turn.take(device), *arguments, self._name, self._for_xla if by_xla else [])

    def _by_kind(
        self, op: Callable[..., object], tensors: _Tensors, *arguments: int
    ) -> list[torch.Tensor]:
        """One exchange for each dtype."""
        if self.size == 1:
            return [tensor.detach().clone() for tensor in tensors]
        positions = defaultdict(list)
        for position, tensor in enumerate(tensors):
            positions[tensor.device, tensor.dtype].append(position)
        results = {}
        for (device, _), same in positions.items():
            exchanged = self._call(op, device, [tensors[i] for i in same], *arguments)
            results.update(zip(same, exchanged, strict=True))  # type: ignore[call-overload]
        return [results[position] for position in range(len(tensors))]

    def sum(self, tensors: _Tensors) -> list[torch.Tensor]:
        return self._by_kind(torch.ops.lazuli.all_sum, tensors)

    def broadcast(self, tensors: _Tensors, root: int) -> list[torch.Tensor]:
        if not 0 <= root < self.size:
            raise ValueError(f"The root is {root}, but the group has {self.size} replicas.")
        return self._by_kind(torch.ops.lazuli.broadcast, tensors, root)

    def gather(self, tensor: torch.Tensor) -> torch.Tensor:
        """Each replica's tensor, stacked."""
        if self.size == 1:
            return tensor.detach()[None].clone(memory_format=torch.contiguous_format)
        return self._call(torch.ops.lazuli.all_gather, tensor.device, tensor)  # type: ignore[return-value]

    def all_to_all(
        self,
        tensor: torch.Tensor,
        sent: Sequence[int] | None = None,
        received: Sequence[int] | None = None,
    ) -> torch.Tensor:
        """Sends `sent[i]` rows to replica i, and joins the `received[i]` rows that come from it.

        Either all replicas give those, or none does. Then the parts are equal.
        """
        is_even = sent is None or received is None
        if sent is None or received is None:
            sent = received = [len(tensor) // self.size] * self.size
        for counts in (sent, received):
            if len(counts) != self.size or min(counts) < 0:
                raise ValueError(f"Expected {self.size} split sizes from 0 up, but got {counts}.")
        if tensor.dim() == 0 or sum(sent) != len(tensor):
            raise ValueError(f"The split sizes {sent} do not add up to size 0 of {tensor.shape}.")
        if self.size == 1:
            return tensor.detach().clone(memory_format=torch.contiguous_format)
        op = torch.ops.lazuli.all_to_all
        return self._call(op, tensor.device, tensor, sent, received, by_xla=is_even)  # type: ignore[return-value]

    def gather_bytes(self, payload: bytes) -> list[bytes]:
        """Waits for all replicas."""
        lengths = self.gather(torch.tensor(len(payload), device="cpu")).tolist()
        padded = bytearray(payload.ljust(max(*lengths, 1), b"\0"))
        rows = self.gather(torch.frombuffer(padded, dtype=torch.uint8))
        return [row[:length].numpy().tobytes() for row, length in zip(rows, lengths, strict=True)]


@functools.cache
def _group_with(members: tuple[int, ...]) -> Group:
    store = dist.PrefixStore(f"group{list(members)}", _replicas.store())
    group = Group(store, members.index(_replicas.place().rank), len(members), _replicas.timeout())
    group.members = members
    return group


def members_of(groups: Groups) -> tuple[int, ...]:
    """The replicas that are in this one's group, in the order given."""
    here = _replicas.place()
    if not groups:
        return tuple(range(here.size))
    if sorted(itertools.chain.from_iterable(groups)) != list(range(here.size)):
        raise ValueError(f"The groups {groups} have to name each of {here.size} replicas once.")
    return next(tuple(map(int, group)) for group in groups if here.rank in group)


def group_of(groups: Groups = None) -> Group:
    return _group_with(members_of(groups))
