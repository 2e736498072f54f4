"""The collectives that XLA runs itself. Four devices of one process stand in for four processes."""

import textwrap

import pytest

from tests.support import run_script

pytestmark = pytest.mark.cpu_plugin

SOURCE = """
import torch, torch_xla
from torch_xla import _XLAC

ORDER = [2, 0, 3, 1]

def exchange(op, inputs, *arguments, turns=(1, 1, 1, 1)):
    # The result on each replica, in the group's order, and whether it reports a failure.
    turn, x = torch.ones((), dtype=torch.int64).to("xla"), inputs[0].to("xla")
    takes_list = op in ("all_sum", "broadcast")
    y = getattr(torch.ops.lazuli, op)(turn, [x] if takes_list else x, *arguments, "", ORDER)
    y = y[0] if takes_list else y
    text, _, spread = _XLAC._program_for([y], "portable")
    assert spread == 2
    given = [[torch.tensor(turns[rank]), inputs[ORDER.index(rank)]] for rank in range(4)]
    results = [[y.new_empty(y.shape, device="cpu"), torch.empty(1).long()] for _ in ORDER]
    _XLAC._run_as_replicas(text, sum(given, []), sum(results, []))
    return torch.stack([results[rank][0] for rank in ORDER]), [bool(each[1]) for each in results]

for dtype in (torch.float32, torch.bfloat16, torch.int64, torch.int8, torch.bool, torch.complex64):
    x = torch.randint(-2, 3, (4, 4, 3)).to(dtype)
    for op, arguments, want in [
        ("all_sum", (), x.sum(0).to(dtype).expand_as(x)),
        ("broadcast", (1,), x[1].expand_as(x)),
        ("all_gather", (), x.expand(4, 4, 4, 3)),
        ("all_to_all", ([1] * 4, [1] * 4), x.transpose(0, 1)),
    ]:
        got, failures = exchange(op, x, *arguments)
        assert torch.equal(got, want) and not any(failures), (op, dtype)

assert all(exchange("all_sum", torch.ones(4, 2), turns=(1, 1, 0, 1))[1])
special = torch.tensor([-0.0, float("nan")]).expand(4, 2).contiguous()
received = exchange("broadcast", special, 0)[0]
assert torch.equal(received.view(torch.int32), special.view(torch.int32))
os._exit(0)  # the recorded exchanges have no peers
"""


def test_each_gives_its_result_and_tells_of_a_replica_that_failed(tmp_path):
    source = "import os\n" + textwrap.dedent(SOURCE)
    run_script(source, tmp_path, CPU_NUM_DEVICES="4", XLA_CPU_AS_ACCELERATOR="1")
