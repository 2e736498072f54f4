"""Importing this gives `torch.distributed` the `xla` backend and the `xla://` rendezvous."""

import datetime
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist

from torch_xla._compat import distributed as compat
from torch_xla._distributed import exchange as _exchange
from torch_xla._distributed import group as _group
from torch_xla._distributed import replicas as _replicas

_Tensors = list[torch.Tensor]
_Kind: Any = dist.ReduceOp.RedOpType
_REDUCTIONS = {
    _Kind.SUM: "sum",
    _Kind.AVG: "sum",
    _Kind.PRODUCT: "mul",
    _Kind.MIN: "min",
    _Kind.MAX: "max",
    _Kind.BAND: "and",
    _Kind.BOR: "or",
    _Kind.BXOR: "xor",
}


def _recorded(result: object) -> dist.Work:
    """There is nothing to wait for: whatever uses the result comes after it in the graph."""
    return compat.finished_work(result)


def _fill(outputs: Sequence[torch.Tensor], values: Sequence[torch.Tensor]) -> dist.Work:
    for output, value in zip(outputs, values, strict=True):
        if output.numel() != value.numel():
            raise ValueError(f"The output has size {output.shape}, but the result {value.shape}.")
        output.detach().copy_(value.detach().reshape(output.shape))
    return _recorded(list(outputs))


class _Transfer(dist.Work):
    """A message between two replicas, which Gloo is carrying between host tensors."""

    def __init__(self, work: dist.Work, on_arrival: Callable[[], object] | None = None) -> None:
        super().__init__()
        self._work, self._on_arrival, self._is_done = work, on_arrival, False

    def wait(self, timeout: datetime.timedelta = datetime.timedelta(0)) -> bool:
        if not self._is_done:
            _group.finish_exchanges()
            self._work.wait(timeout)
            self._is_done = True
            if self._on_arrival is not None:
                self._on_arrival()
        return True

    def is_completed(self) -> bool:
        return self._is_done

    def _source_rank(self) -> int:
        return self._work._source_rank()


@compat.with_all_method_names
class ProcessGroupXla(dist.ProcessGroup):
    """Records collectives of xla tensors in the step. Those of CPU tensors run at once."""

    def __init__(
        self, store: dist.Store, rank: int, size: int, timeout: datetime.timedelta
    ) -> None:
        super().__init__(rank, size)  # type: ignore[call-arg]
        self._group = _group.Group(store, rank, size, timeout)
        self._name = self._description = ""

    def getBackendName(self) -> str:
        return "xla"

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    def shutdown(self) -> None:
        _group.finish_exchanges()

    def _reduction(self, opts: Any) -> tuple[str, float]:
        """Its name and scale."""
        given = getattr(opts, "reduceOp", opts or _Kind.SUM)
        kind = getattr(given, "op", given)
        if kind not in _REDUCTIONS:
            raise NotImplementedError(f"The xla backend does not have the reduction {kind}.")
        return _REDUCTIONS[kind], 1 / self.size() if kind == _Kind.AVG else 1

    def _exchange_parts(self, outputs: _Tensors, inputs: _Tensors) -> dist.Work:
        sizes = [[tensor.numel() for tensor in tensors] for tensors in (inputs, outputs)]
        arrived = self._group.all_to_all(torch.cat([x.flatten() for x in inputs]), *sizes)
        return _fill(outputs, arrived.split(sizes[1]))

    def _only_for(self, root: int, tensor: torch.Tensor) -> _Tensors:
        return [tensor if rank == root else tensor.new_empty(0) for rank in range(self.size())]

    def allreduce(self, tensors: _Tensors, opts: Any = None) -> dist.Work:  # type: ignore[override]
        name, scale = self._reduction(opts)
        _exchange.reduce_in_place(self._group, name, tensors, scale)
        return _recorded(tensors)

    def allreduce_coalesced(self, tensors: _Tensors, opts: Any = None) -> dist.Work:
        return self.allreduce(tensors, opts)

    def reduce(self, tensors: _Tensors, opts: Any) -> dist.Work:  # type: ignore[override]
        is_root = self.rank() == opts.rootRank
        return self.allreduce(tensors if is_root else [x.detach().clone() for x in tensors], opts)

    def broadcast(self, tensors: _Tensors, opts: Any = None) -> dist.Work:  # type: ignore[override]
        _exchange.broadcast_in_place(self._group, tensors, opts.rootRank if opts else 0)
        return _recorded(tensors)

    def allgather(  # type: ignore[override]
        self, outputs: list[_Tensors], inputs: _Tensors, opts: Any = None
    ) -> dist.Work:
        for parts, tensor in zip(outputs, inputs, strict=True):
            if len({part.numel() for part in parts}) > 1:
                self._exchange_parts(parts, [tensor] * self.size())
            else:
                _fill(parts, self._group.gather(tensor).unbind())
        return _recorded([part for parts in outputs for part in parts])

    def all_gather_single(
        self, output: torch.Tensor, input: torch.Tensor, opts: Any = None
    ) -> dist.Work:
        return self.all_gather_single_coalesced([output], [input])

    def all_gather_single_coalesced(
        self, outputs: _Tensors, inputs: _Tensors, opts: Any = None
    ) -> dist.Work:
        return _fill(outputs, [self._group.gather(tensor) for tensor in inputs])

    def reduce_scatter(  # type: ignore[override]
        self, outputs: _Tensors, inputs: list[_Tensors], opts: Any = None
    ) -> dist.Work:
        return self.reduce_scatter_single_coalesced(outputs, [torch.stack(x) for x in inputs], opts)

    def reduce_scatter_single(
        self, output: torch.Tensor, input: torch.Tensor, opts: Any = None
    ) -> dist.Work:
        return self.reduce_scatter_single_coalesced([output], [input], opts)

    def reduce_scatter_single_coalesced(
        self, outputs: _Tensors, inputs: _Tensors, opts: Any = None
    ) -> dist.Work:
        name, scale = self._reduction(opts)
        results = []
        for output, tensor in zip(outputs, inputs, strict=True):
            parts = tensor.detach().reshape(self.size(), output.numel())
            result = _exchange.reduce_scatter(self._group, name, parts)
            results.append(result if scale == 1 else result * scale)
        return _fill(outputs, results)

    def alltoall(self, outputs: _Tensors, inputs: _Tensors, opts: Any = None) -> dist.Work:
        return self._exchange_parts(outputs, inputs)

    def all_to_all_single(
        self,
        output: torch.Tensor,
        input: torch.Tensor,
        output_sizes: list[int],
        input_sizes: list[int],
        opts: Any = None,
    ) -> dist.Work:
        sent = input_sizes or [len(input) // self.size()] * self.size()
        received = output_sizes or [len(output) // self.size()] * self.size()
        return _fill([output], [self._group.all_to_all(input, sent, received)])

    def gather(  # type: ignore[override]
        self, outputs: list[_Tensors], inputs: _Tensors, opts: Any
    ) -> dist.Work:
        parts = outputs[0] if self.rank() == opts.rootRank else self._only_for(-1, inputs[0])
        return self._exchange_parts(parts, self._only_for(opts.rootRank, inputs[0]))

    def gather_single(self, output: torch.Tensor, input: torch.Tensor, opts: Any) -> dist.Work:
        is_root, count = self.rank() == opts.rootRank, input.numel()
        if is_root and output.numel() != count * self.size():
            raise ValueError(
                f"The output has size {output.shape}, not {self.size()} of {input.shape}."
            )
        sent = [count * (rank == opts.rootRank) for rank in range(self.size())]
        arrived = self._group.all_to_all(input.flatten(), sent, [count * is_root] * self.size())
        return _fill([output], [arrived]) if is_root else _recorded([])

    def scatter(  # type: ignore[override]
        self, outputs: _Tensors, inputs: list[_Tensors], opts: Any
    ) -> dist.Work:
        parts = inputs[0] if self.rank() == opts.rootRank else self._only_for(-1, outputs[0])
        return self._exchange_parts(self._only_for(opts.rootRank, outputs[0]), parts)

    def barrier(self, opts: Any = None) -> dist.Work:
        self._group.gather_bytes(b"")
        return _recorded([])

    def _gloo(self, peer: int | None = None) -> Any:
        if self.size() == 1 or peer == self.rank():
            raise ValueError(f"Rank {self.rank()} cannot exchange a message with itself.")
        return self._group.gloo

    def send(self, tensors: _Tensors, destination: int, tag: int = 0) -> dist.Work:
        copies = [tensor.detach().cpu().contiguous() for tensor in tensors]
        return _Transfer(self._gloo(destination).send(copies, destination, tag))

    def _receive(self, tensors: _Tensors, start: Callable[[_Tensors], dist.Work]) -> dist.Work:
        copies = [torch.empty(x.shape, dtype=x.dtype, device="cpu") for x in tensors]
        return _Transfer(start(copies), lambda: _fill(tensors, copies))

    def recv(self, tensors: _Tensors, source: int, tag: int = 0) -> dist.Work:
        return self._receive(tensors, lambda into: self._gloo(source).recv(into, source, tag))

    def recv_anysource(self, tensors: _Tensors, tag: int = 0) -> dist.Work:
        return self._receive(tensors, lambda into: self._gloo().recv_anysource(into, tag))


def _meet(url: str, **options: object) -> Iterator[tuple[dist.Store, int, int]]:
    global _meetings
    _meetings += 1  # a group that is made again must not find the old one's addresses
    here = _replicas.place()
    yield dist.PrefixStore(f"meeting{_meetings}", _replicas.store()), here.rank, here.size


_meetings = 0
dist.Backend.register_backend("xla", ProcessGroupXla, devices=["xla"])
dist.register_rendezvous_handler("xla", _meet)
