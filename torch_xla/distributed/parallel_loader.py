"""Loaders that upload batches, and end a step before each batch.

A batch may be a tensor, or lists, tuples, named tuples, dicts, dataclasses and plain objects around
tensors, up to 200 levels deep. Each tensor arrives as a leaf, with the `requires_grad` that it had.
"""

import atexit
import itertools
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import torch
from torch.utils import data

from torch_xla._core import devices as _devices
from torch_xla._core import nested as _nested
from torch_xla._core import steps as _steps
from torch_xla._core import torch_module as _torch_module

_SECONDS_TO_WAIT_AT_EXIT = 2.0
_END = object()
_SELF_SEEDING_SAMPLERS = (
    *(data.SequentialSampler, data.RandomSampler, data.SubsetRandomSampler),
    *(data.WeightedRandomSampler, data.DistributedSampler),
)


def _depth_for(loader: Any, asked: int | None) -> int:
    """How far to read ahead. By default, only where the program cannot tell.

    Code that ran ahead in this process would race with the training loop for the global random
    generators, miss its changes to the data set, and use up batches that the loop never takes.
    """
    if hasattr(loader, "end_of_dataloader"):
        return 0  # accelerate's tell the training loop of their end as the last batch is fetched
    if asked is not None:
        return asked
    if type(loader) is not data.DataLoader or loader.num_workers == 0:
        return 0
    is_plain = loader.batch_sampler is None or type(loader.batch_sampler) is data.BatchSampler
    sampler = getattr(loader.batch_sampler, "sampler", loader.sampler)
    return 8 if is_plain and type(sampler) in _SELF_SEEDING_SAMPLERS else 0


class _Feed:
    """Deals a loader's batches out to the devices, reading up to `depth` rounds ahead."""

    def __init__(self, loader: Iterable[Any], devices: Sequence[torch.device], depth: int) -> None:
        self.loader, self._depth = loader, depth
        self.queues: dict[torch.device, deque[Any]] = {device: deque() for device in devices}
        self.has_ended = False
        self.thread: threading.Thread | None = None
        self._batches: Iterator[Any] | None = None
        self._error: BaseException | None = None
        self._changed = threading.Condition()

    def take(self, device: torch.device) -> Any:
        queue = self.queues[device]
        with self._changed:
            if not queue and not self.has_ended and self.thread is None:
                self._read_here()
            self._changed.wait_for(lambda: queue or self.has_ended)
            self._changed.notify_all()
            if queue:
                return queue.popleft()
        if self._error is not None:
            raise self._error
        return _END

    def stop(self) -> None:
        with self._changed:
            self.has_ended = True
            for queue in self.queues.values():
                queue.clear()
            self._changed.notify_all()

    def _read_here(self) -> None:
        """The first round draws the shuffling seed, which must not race with the caller's draws."""
        for feed in list(_threaded_feeds):
            if feed.loader is self.loader and feed.has_ended and feed.thread is not None:
                feed.thread.join()  # persistent workers serve one iterator at a time
        self._read_round()
        if self._depth > 0 and not self.has_ended:
            self.thread = threading.Thread(target=self._read_ahead, name="xla-loader", daemon=True)
            self.thread.start()
            _threaded_feeds.add(self)

    def _read_ahead(self) -> None:
        while True:
            with self._changed:
                # Waiting for room in all queues would hang a thread that drains one after another.
                self._changed.wait_for(
                    lambda: self.has_ended or min(map(len, self.queues.values())) < self._depth
                )
            if self.has_ended:
                self._batches = None
                return
            self._read_round()

    def _read_round(self) -> None:
        """Uploads each batch before it reads the next, since a data set may reuse its memory."""
        uploaded = []
        try:
            if self._batches is None:
                self._batches = iter(self.loader)
            batches = itertools.islice(self._batches, len(self.queues))
            for batch, device in zip(batches, self.queues, strict=False):
                uploaded.append(_nested.to_device(batch, device))
        except BaseException as error:
            self._error = error
        with self._changed:
            self.has_ended |= len(uploaded) < len(self.queues)
            if not self.has_ended:
                for queue, batch in zip(self.queues.values(), uploaded, strict=True):
                    queue.append(batch)
            self._changed.notify_all()


_threaded_feeds: weakref.WeakSet[_Feed] = weakref.WeakSet()


@atexit.register
def _stop_reading() -> None:
    """A thread that is inside PyTorch when the interpreter goes would abort the process."""
    deadline = time.monotonic() + _SECONDS_TO_WAIT_AT_EXIT
    for feed in list(_threaded_feeds):
        feed.stop()
        if feed.thread is not None:
            feed.thread.join(max(deadline - time.monotonic(), 0))


class ParallelLoader:
    """One pass over `cpu_loader`, dealt out to `devices`. An incomplete last round is dropped.

    One thread keeps `device_prefetch_size` batches ready on each device. By default it does so
    only for a `DataLoader` with workers. `batchdim`, `loader_prefetch_size` and
    `host_to_device_transfer_threads` have nothing to tune.
    """

    def __init__(
        self,
        cpu_loader: Iterable[Any],
        devices: Sequence[_devices.DeviceLike],
        batchdim: int = 0,
        batches_per_execution: int = 1,
        loader_prefetch_size: int = 16,
        device_prefetch_size: int | None = None,
        host_to_device_transfer_threads: int = 1,
        input_sharding: Any = None,
    ) -> None:
        if not devices:
            raise ValueError("ParallelLoader needs at least one device.")
        if batches_per_execution < 1:
            raise ValueError(f"batches_per_execution is {batches_per_execution}, but must be >= 1.")
        self.batches_per_execution = batches_per_execution
        self._input_sharding = input_sharding
        self._loader: Any = cpu_loader
        depth = _depth_for(cpu_loader, device_prefetch_size)
        self._feed = _Feed(cpu_loader, [_devices.resolved(device) for device in devices], depth)
        weakref.finalize(self, self._feed.stop)

    def per_device_loader(self, device: _devices.DeviceLike) -> "PerDeviceLoader":
        return PerDeviceLoader(self, device)

    def per_device_samples(self) -> int:
        """The number of batches that each device gets."""
        return len(self._loader) // len(self._feed.queues)

    def next_item(self, device: _devices.DeviceLike) -> Any:
        """The device's next batch, or None after the last. It does not end the step."""
        batch = self._take(_devices.resolved(device))
        return None if batch is _END else batch

    def close(self) -> None:
        self._feed.stop()

    def _take(self, device: torch.device) -> Any:
        batch = self._feed.take(device)
        if batch is not _END:
            _nested.apply_sharding(batch, self._input_sharding)
        return batch


class PerDeviceLoader:
    """One device's share of a `ParallelLoader`."""

    def __init__(self, loader: ParallelLoader, device: _devices.DeviceLike) -> None:
        self._loader, self._device = loader, _devices.resolved(device)
        self._batches_given = 0
        if self._device not in loader._feed.queues:
            raise ValueError(f"{self._device} is not among the loader's devices.")

    def __len__(self) -> int:
        return self._loader.per_device_samples()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        is_due = self._batches_given % self._loader.batches_per_execution == 0
        if is_due:
            self._sync()
        batch = self._loader._take(self._device)
        if batch is _END:
            if not is_due:
                self._sync()
            raise StopIteration
        self._batches_given += 1
        return batch

    next = __next__

    def _sync(self) -> None:
        with _torch_module.device(self._device):
            _steps.sync()


class MpDeviceLoader:
    """Stands in for `loader`, on one device. `kwargs` are those of `ParallelLoader`."""

    def __init__(self, loader: Iterable[Any], device: _devices.DeviceLike, **kwargs: Any) -> None:
        # accelerate and transformers use these names.
        self._loader: Any = loader
        self._device = device
        self._parallel_loader_kwargs = kwargs

    def __iter__(self) -> PerDeviceLoader:
        loader = ParallelLoader(self._loader, [self._device], **self._parallel_loader_kwargs)
        return loader.per_device_loader(self._device)

    def __len__(self) -> int:
        return len(self._loader)

    def __getattr__(self, name: str) -> Any:
        if name == "_loader" or name.startswith("__"):  # copy and pickle ask an empty instance
            raise AttributeError(name)
        return getattr(self._loader, name)
