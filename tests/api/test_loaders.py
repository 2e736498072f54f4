import collections
import dataclasses
import itertools
import random
import threading

import pytest
import torch
from torch.utils.data import DataLoader

import torch_xla.core.xla_model as xm
import torch_xla.debug.metrics as met
import torch_xla.utils.utils as xu
from tests.support import run_script
from torch_xla.distributed.parallel_loader import MpDeviceLoader, ParallelLoader

Pair = collections.namedtuple("Pair", "x name")


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    x: torch.Tensor


class Plain:
    def __init__(self, x):
        self.x, self.me, self.lock = x, self, threading.Lock()


def uploaded(batch, **options):
    (result,) = MpDeviceLoader([batch], "xla", **options)
    return result


def test_every_kind_of_container_is_walked_and_the_original_is_left_alone():
    x = torch.ones(2, requires_grad=True)
    mappings = [collections.UserDict(x=x), collections.defaultdict(list, x=x), {"x": x}]
    objects = [Pair(x, "a"), Frozen(x), Plain(x)]
    new_mappings, new_objects, rest = uploaded((mappings, objects, [None, "text", {3}]))
    assert list(map(type, new_mappings + new_objects)) == list(map(type, mappings + objects))
    found = [m["x"] for m in new_mappings] + [o.x for o in new_objects]
    assert all(tensor is found[0] for tensor in found)
    assert found[0].is_xla and found[0].is_leaf and found[0].requires_grad
    assert all(m["x"] is x for m in mappings) and all(o.x is x for o in objects)
    assert new_objects[2].me is new_objects[2] and new_objects[2].lock is objects[2].lock
    assert rest == [None, "text", {3}]


def test_a_packed_sequence_keeps_its_batch_sizes_on_the_host():
    packed = uploaded(torch.nn.utils.rnn.pack_sequence([torch.ones(3), torch.ones(2)]))
    assert packed.data.is_xla and packed.batch_sizes.is_cpu


def test_nesting_has_a_limit():
    batch = torch.ones(1)
    for _ in range(200):
        batch = [batch]
    assert "xla" in str(uploaded(batch))
    with pytest.raises(ValueError, match="more than 200 levels"):
        uploaded([batch])


@pytest.mark.parametrize("good", [0, 3])
@pytest.mark.parametrize("ahead", [None, 8])
def test_an_error_of_the_data_set_reaches_the_loop_after_the_good_batches(good, ahead):
    def batches():
        yield from torch.arange(good)
        raise KeyError("row 7")

    seen = []
    with pytest.raises(KeyError, match="row 7"):
        for batch in MpDeviceLoader(batches(), "xla", device_prefetch_size=ahead):
            seen.append(batch.item())
    assert seen == list(range(good))


def test_a_data_set_may_reuse_its_memory_or_give_none():
    buffer = torch.zeros(())
    batches = (None if i == 2 else buffer.fill_(i) for i in range(5))
    assert list(MpDeviceLoader(batches, "xla", device_prefetch_size=8)) == [0, 1, None, 3, 4]


def test_shuffling_is_that_of_the_plain_loader():
    def run(wrap):
        torch.manual_seed(3)
        loader = wrap(DataLoader(torch.arange(12), batch_size=3, shuffle=True))
        return [(batch.tolist(), torch.rand(1).item()) for _ in range(2) for batch in loader]

    assert run(lambda loader: MpDeviceLoader(loader, "xla")) == run(lambda loader: loader)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_data_set_and_the_loop_draw_what_they_draw_with_the_plain_loader(workers):
    class Noisy(list):
        def __getitem__(self, index):
            return torch.rand(()) + random.random()

    def run(wrap):
        torch.manual_seed(3)
        random.seed(3)
        loader = wrap(DataLoader(Noisy(range(12)), shuffle=True, num_workers=workers))
        return [(batch.item(), torch.rand(1).item(), random.random()) for batch in loader]

    assert run(lambda loader: MpDeviceLoader(loader, "xla")) == run(lambda loader: loader)


def test_a_loop_that_stops_early_uses_up_no_more_batches():
    stream = itertools.count()
    rounds = [list(itertools.islice(MpDeviceLoader(stream, "xla"), 3)) for _ in range(2)]
    assert rounds == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(("every", "syncs"), [(1, 6), (2, 4)])
def test_steps_end_before_batches_and_after_the_last(every, syncs):
    loader = MpDeviceLoader(
        xu.SampleGenerator(torch.ones(1), 5), "xla", batches_per_execution=every
    )
    assert len(list(loader)) == len(loader) == 5
    assert met.counter_value("MarkStep") == syncs


def test_a_loader_that_announces_its_end_is_not_read_ahead():
    class Announcing:
        dataset = "rows"
        end_of_dataloader = False

        def __iter__(self):
            for i in range(4):
                self.end_of_dataloader = i == 3
                yield i

    loader = MpDeviceLoader(Announcing(), "xla")
    assert [loader.end_of_dataloader for _ in loader] == [False, False, False, True]
    assert loader.dataset == "rows"


def test_input_sharding_is_applied_to_the_named_tensors():
    class Spec(list):
        apply = list.append

    spec, batch = Spec(), {"x": [torch.ones(2)], "y": torch.ones(3)}
    result = uploaded(batch, input_sharding={"x": spec})
    assert len(spec) == 1 and spec[0] is result["x"][0]
    with pytest.raises(KeyError, match="'z'"):
        xm.send_cpu_data_to_device(batch, "xla", {"z": spec})


def test_an_abandoned_loader_stops_its_thread():
    batches = iter(MpDeviceLoader(itertools.count(), "xla", device_prefetch_size=8))
    next(batches)
    thread = batches._loader._feed.thread
    del batches
    thread.join(60)
    assert not thread.is_alive()


def test_a_closed_loader_gives_no_more():
    loader = ParallelLoader(itertools.count(), ["xla"])
    assert loader.next_item("xla") == 0
    loader.close()
    assert list(loader.per_device_loader("xla")) == []


@pytest.mark.cpu_plugin
def test_batches_are_dealt_to_devices_and_loaders_left_half_way_do_not_block_exit(tmp_path):
    source = """
        import itertools, threading, torch, torch_xla
        import torch_xla.distributed.parallel_loader as pl

        devices = torch_xla.devices()
        loader = pl.ParallelLoader(torch.arange(41), devices)
        for device in devices:
            got = list(loader.per_device_loader(device))
            assert got == list(range(device.index, 40, 2)) and got[0].device == device

        def stuck():
            yield 1
            threading.Event().wait()

        busy = (torch.rand(500, 500) for _ in itertools.count())
        left = [iter(pl.MpDeviceLoader(data, 'xla', device_prefetch_size=8))
                for data in (stuck(), busy)]
        for batches in left:
            next(batches)
    """
    run_script(source, tmp_path, CPU_NUM_DEVICES="2")
