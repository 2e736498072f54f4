"""scan, scan_layers, while_loop, fori_loop and torch.cond."""

import collections
import copy
import functools
import random
import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

import torch_xla
from tests.support import compilations, executions, on_host, run_script, same_as_cpu
from torch_xla.experimental.fori_loop import fori_loop, while_loop
from torch_xla.experimental.scan import scan
from torch_xla.experimental.scan_layers import scan_layers

# Falling back to a Python loop gives the same values, so it has to be an error here.
pytestmark = pytest.mark.filterwarnings("error:.*step by step")


def leaf(*shape, device):
    return torch.randn(shape).to(device).requires_grad_()


def hlo(*tensors):
    return torch_xla._XLAC._get_xla_tensors_hlo(tensors)


def recurrent_program(device, **options):
    weight, unused, start = (
        leaf(4, 4, device=device),
        leaf(2, device=device),
        leaf(3, 4, device=device),
    )
    xs, scaled = leaf(5, 3, 4, device=device), weight * 0.5
    table, ids = torch.randn(7, 4).to(device), torch.randint(7, (5, 3)).to(device)

    def step(carry, x):
        hidden = torch.tanh(carry["hidden"] @ weight.T + x[0] @ scaled + table[x[1]])
        y = {"sum": hidden.sum(0), "best": hidden.argmax(1), "t": hidden.t(), "none": None}
        return {"hidden": hidden, "count": carry["count"] + unused.numel()}, y

    init = {"hidden": start, "count": torch.zeros((), dtype=torch.int64, device=device)}
    carry, ys = scan(step, init, (xs, ids), **options)
    (carry["hidden"].square().sum() + ys["sum"].sin().sum() + ys["t"][:, 0].sum()).backward()
    return carry, ys, weight.grad, unused.grad, start.grad, xs.grad


def test_scan_with_gradients_for_the_carry_the_slices_and_closures():
    same_as_cpu(recurrent_program, atol=1e-4, rtol=1e-4)


def test_another_partitioner_keeps_fewer_stacks():
    same_as_cpu(lambda device: recurrent_program(device, partition_fn=min), atol=1e-4, rtol=1e-4)

    def stacks(**options):
        xs = leaf(9, 3, device="xla")
        out, _ = scan(lambda c, x: ((c * x).sin().exp().cos(), None), xs[0], xs, **options)
        return len(out.grad_fn.saved_tensors)

    assert stacks(partition_fn=min) == 2 < stacks()


def test_scan_inside_scan_and_inside_a_checkpoint():
    def program(device):
        xs, weight = leaf(3, 4, 2, device=device), leaf(2, device=device)

        def outer(carry, rows):
            carry, ys = scan(lambda c, x: ((c * weight + x).tanh(), c), carry, rows)
            return carry, ys.sum(0)

        carry, ys = checkpoint(lambda: scan(outer, weight * 2, xs), use_reentrant=False)
        (carry.sum() + ys.square().sum()).backward()
        return carry, ys, xs.grad, weight.grad

    same_as_cpu(program)


def test_other_numbers_need_no_other_program():
    xs = torch.arange(4.0).to("xla")
    for rate in (0.5, 0.25, 3.0):
        total, _ = scan(lambda c, x, rate=rate: (c + rate * x, None), xs.new_zeros(()), xs)
        assert total.item() == 6 * rate
    assert compilations() == 1


@pytest.mark.parametrize("options", [{}, {"partition_fn": min}])
def test_each_round_draws_anew_and_the_gradient_sees_the_same_mask(options):
    xs = torch.ones(4, 64, device="xla", requires_grad=True)
    runs = [scan(lambda c, x: (c, F.dropout(x)), (), xs, **options)[1] for _ in range(2)]
    runs[0].sum().backward()
    torch_xla.sync()
    assert len(torch.cat(on_host(runs)).unique(dim=0)) == 8
    assert torch.equal(xs.grad.cpu(), runs[0].cpu())


def test_a_bad_index_in_one_round_raises_and_a_later_write_is_undone():
    table, kept = torch.randn(4, 2).to("xla"), torch.ones(2).to("xla")
    ids = torch.tensor([[0], [9], [1]]).to("xla")
    total, _ = scan(lambda c, i: (c + table[i][0], None), kept, ids)
    kept += total
    with pytest.raises(IndexError, match="index 9"):
        total.cpu()
    assert kept.tolist() == [1, 1]


@pytest.mark.cpu_plugin
def test_an_op_without_a_lowering_runs_and_raises_inside_a_loop():
    def program(device, high=3.0):
        xs = torch.tensor([[0.5, 1.5], [2.5, high]]).to(device)
        return scan(lambda c, x: (c, torch.histogram(x, 2)[0]), (), xs)[1]

    same_as_cpu(program, host_ops=["aten::histogram"])
    with pytest.raises(RuntimeError, match="not finite"):
        program("xla", torch.inf).cpu()


class Opaque(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * 2)
    backward = staticmethod(lambda ctx, grad: grad * 2)


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (lambda c, x, w, outside: c + x * x.sum().item(), "reads a tensor's value"),
        (lambda c, x, w, outside: c + x.unique().sum(), "has to run at once"),
        (lambda c, x, w, outside: c + outside.add_(1), "writes to a tensor from outside"),
        (lambda c, x, w, outside: c.add_(x), "writes to the carry"),
        (lambda c, x, w, outside: torch.cat([c, x]), "changes the structure"),
        (lambda c, x, w, outside: c + torch.rand(2).to(x.device), "on the CPU"),
        (lambda c, x, w, outside: c + Opaque.apply(w), "autograd.Function"),
    ],
)
def test_what_one_trace_cannot_hold_runs_step_by_step(step, reason):
    def program(device):
        weight, outside = leaf(2, device=device), torch.zeros(2).to(device)
        xs = torch.randn(2, 2).to(device)
        carry, _ = scan(lambda c, x: (step(c, x, weight, outside), None), xs[0].clone(), xs)
        return carry, outside

    with pytest.warns(UserWarning, match=reason):
        same_as_cpu(program, host_ops=["aten::_unique2", "aten::_local_scalar_dense"])


def test_a_tensor_that_escapes_from_a_body_said_to_be_pure_has_no_value():
    escaped, xs = [], torch.ones(2, device="xla")
    scan(lambda c, x: (c, escaped.append(x + 1)), (), xs, is_fn_pure=True)
    with pytest.raises(RuntimeError, match="has no value"):
        escaped[0].cpu()


def counting():
    count = 0

    def number():
        nonlocal count
        count += 1
        return count

    return number


def listing():
    seen = []
    return lambda: seen.append(None) or len(seen)


def iterating():
    numbers = iter(range(9))
    return lambda: next(numbers)


@pytest.mark.parametrize(
    "source",
    [
        counting,
        listing,
        iterating,
        lambda: random.seed(0) or (lambda: random.random()),
        lambda: random.Random(0).random,
        lambda: np.random.seed(0) or (lambda: np.random.rand()),
        lambda: np.random.default_rng(0).random,
        lambda: functools.partial(torch.rand, (), generator=torch.Generator().manual_seed(0)),
    ],
)
def test_a_body_that_changes_pythons_state_runs_in_each_round(source):
    def program(device):
        number, xs = source(), torch.ones(3).to(device)
        ys = scan(lambda c, x: (c, x * number()), (), xs)[1]
        return ys, fori_loop(0, 3, lambda v: v + number(), xs)[1], number()

    with pytest.warns(UserWarning, match="step by step"):
        same_as_cpu(program)


def test_scan_sees_its_own_writes_through_another_name():
    def program(device):
        xs = torch.ones(3, 2).to(device)
        return scan(lambda c, x: (c, x.mul_(2) + xs.sum()), (), xs)[1], xs

    with pytest.warns(UserWarning, match="shares its memory"):
        same_as_cpu(program)


def test_a_body_may_return_a_conjugate():
    def program(device):
        xs = torch.randn(3, 2, dtype=torch.cfloat).to(device)
        scanned = scan(lambda c, x: ((c * x).conj(), x.conj()), xs[0], xs)
        return scanned, fori_loop(0, 3, lambda v: (v * 1j).conj(), xs)[1]

    same_as_cpu(program)


@pytest.mark.parametrize("used", range(4))
def test_results_that_the_loss_does_not_use_give_no_gradient(used):
    def program(device):
        xs, weight, zero = leaf(3, 2, device=device), leaf(2, device=device), torch.zeros(2)

        def step(carry, x):
            root = (x * weight * 0).sqrt()  # whose derivative is infinite
            return (carry[0] + x, root + carry[1], carry[2] + 1), (carry[0] * x, root)

        carry, ys = scan(step, (zero.to(device),) * 3, xs)
        [carry[0], ys[0], carry[0] + ys[0], carry[1]][used].sum().backward()
        return xs.grad, weight.grad, carry[2].requires_grad

    same_as_cpu(program)


def test_scan_refuses_second_derivatives():
    xs = leaf(3, device="xla")
    with pytest.raises(NotImplementedError, match="second derivatives"):
        torch.autograd.grad(scan(lambda c, x: (c * x, None), xs[0], xs)[0], xs, create_graph=True)


def test_a_body_may_accumulate_gradients():
    def program(device):
        xs, weight = torch.randn(3, 2).to(device), leaf(2, device=device)
        scan(lambda c, x: (c, (weight * x).sum().backward()), (), xs)
        fori_loop(0, 3, lambda x: (weight * x).sum().backward() or x + 1, xs)
        return weight.grad

    with pytest.warns(UserWarning, match="calls `backward`"):
        same_as_cpu(program)


def test_scan_passes_tangents_on():
    def program(device):
        xs = torch.randn(3, 2).to(device)
        with forward_ad.dual_level():
            scale = forward_ad.make_dual(xs[0].clone(), xs[1].clone())
            return forward_ad.unpack_dual(scan(lambda c, x: (c * scale + x, None), xs[2], xs)[0])

    same_as_cpu(program)


@pytest.mark.parametrize("xs", [(), torch.ones(()), torch.ones(0), (torch.ones(2), torch.ones(3))])
def test_scan_refuses_what_has_no_one_length(xs):
    with pytest.raises(ValueError, match="scan needs"):
        scan(lambda c, x: (c, x), (), xs)


def block():
    return nn.Sequential(nn.Linear(4, 4, bias=False), nn.BatchNorm1d(4), nn.ReLU(inplace=True))


def test_scan_layers_trains_like_the_plain_stack():
    def program(device):
        layers = nn.ModuleList(block() for _ in range(3)).to(device)
        for layer in layers:
            layer[1].bias = layers[0][1].bias
        out = scan_layers(layers, torch.randn(6, 4).to(device))
        out.square().sum().backward()
        return out, [p.grad for p in layers.parameters()], list(layers.buffers())

    same_as_cpu(program, atol=1e-4, rtol=1e-3)


class TakesTwo(nn.Linear):
    def forward(self, x, total):
        return super().forward(x), total + x.sum()


class TakesAPair(TakesTwo):
    def forward(self, pair):
        return super().forward(*pair)


@pytest.mark.parametrize("kind", [TakesTwo, TakesAPair])
def test_scan_layers_carries_tuples(kind):
    def program(device):
        layers = [kind(2, 2).to(device) for _ in range(3)]
        return scan_layers(layers, (torch.randn(2).to(device), torch.zeros(()).to(device)))

    same_as_cpu(program)


def test_scan_layers_under_autocast():
    layers, x = nn.ModuleList(nn.Linear(4, 4) for _ in range(2)), torch.randn(3, 4).bfloat16()

    def program(device):
        moved = copy.deepcopy(layers).to(device)
        with torch.autocast(device, torch.bfloat16):
            out = scan_layers(moved, x.to(device))
        out.float().sum().backward()
        return out, moved[0].weight.grad

    same_as_cpu(program, atol=3e-2, rtol=3e-2)


def test_the_program_has_the_same_instructions_whatever_the_depth():
    def instructions(depth):
        layers = [nn.TransformerEncoderLayer(8, 2, 16).to("xla") for _ in range(depth)]
        x = leaf(3, 2, 8, device="xla")
        scan_layers(layers, x).sum().backward()
        return collections.Counter(re.findall(r"stablehlo\.(\w+)", hlo()))

    # A depth that divides the layer's own sizes can make two arrays look alike, and adds a barrier.
    shallow = instructions(5)
    assert shallow["dot_general"] and instructions(13) == shallow


def test_scan_layers_refuses_tensors_that_cannot_be_stacked():
    with pytest.raises(
        ValueError, match=r"`weight` is .*1, 1.* in layer 0 and .*2, 1.* in layer 1"
    ):
        scan_layers([nn.Linear(1, 1), nn.Linear(1, 2)], torch.ones(1))


class Layer(nn.Module):
    number = 0

    def __init__(self, number, compute, prepare):
        super().__init__()
        self.number, self.compute, self.halve = number, compute, lambda x: x / 2
        self.first, self.second = nn.Linear(3, 3), nn.Linear(3, 3)
        self.register_buffer("total", torch.zeros(3))
        prepare(self)

    def forward(self, x):
        return self.compute(self, self.halve(self.second(self.first(x).tanh())))


def train_stack(compute=lambda self, x: x, prepare=lambda self: None, **options):
    def program(device):
        layers = nn.ModuleList(Layer(i, compute, prepare) for i in range(3)).to(device)
        totals = [layer.total for layer in layers]
        out = scan_layers(layers, leaf(2, 3, device=device), **options)
        out.square().sum().backward()
        left = [getattr(layer, "left", None) for layer in layers]
        return out, [p.grad for p in layers.parameters()], totals, list(layers.buffers()), left

    same_as_cpu(program, atol=1e-4, rtol=1e-4)


def in_layer(number, change):
    return lambda self: change(self) if self.number == number else None


def assigning(self, x):
    self.total = self.total + x.detach().sum(0)
    return x + self.total


@pytest.mark.parametrize(
    "case",
    [
        {"compute": lambda self, x: checkpoint(self.first, x, use_reentrant=False)},
        {"compute": lambda s, x: checkpoint(s.first, x, use_reentrant=False), "partition_fn": min},
        {"prepare": in_layer(0, lambda self: setattr(self.second, "weight", self.first.weight))},
        {"prepare": in_layer(1, lambda self: self.first.requires_grad_(False))},
        {"prepare": in_layer(1, lambda self: self.eval())},
        {"compute": assigning},
    ],
)
def test_scan_layers_loops_over_layers_that_behave_alike(case):
    train_stack(**case)


@pytest.mark.parametrize(
    "case",
    [
        {"compute": lambda self, x: x * self.number},
        {"compute": lambda self, x: x * vars(self)["number"]},
        {
            "compute": lambda self, x: x * getattr(self, "scale", 1),
            "prepare": in_layer(2, lambda self: setattr(self, "scale", torch.tensor(3.0))),
        },
        {"compute": lambda s, x: x + s.training, "prepare": in_layer(1, lambda self: self.eval())},
        {"prepare": lambda self: setattr(self, "halve", lambda x, n=self.number: x + n)},
        {"prepare": in_layer(1, lambda s: s.first.register_forward_hook(lambda m, x, y: -y))},
        {"prepare": lambda s: s.register_full_backward_hook(lambda m, x, y: (x[0] * m.number,))},
        {"prepare": lambda self: setattr(self, "halve", nn.ReLU() if self.number else nn.Tanh())},
        {"prepare": in_layer(0, lambda self: setattr(self, "second", self.first))},
        {"compute": lambda self, x: setattr(self, "left", x.detach()) or x},
        {
            "compute": lambda self, x: self.left.append(x.detach()) or x,
            "prepare": lambda self: setattr(self, "left", []),
        },
        {"compute": lambda self, x: checkpoint(self.first, x, use_reentrant=True)},
    ],
)
def test_scan_layers_runs_other_layers_one_by_one(case):
    with pytest.warns(UserWarning, match="step by step"):
        train_stack(**case)


def collatz(device):
    def halve_or_triple(n, steps):
        return torch.where(n % 2 == 0, n // 2, 3 * n + 1), steps + 1

    start = torch.tensor([27, 1, 0]).to(device)
    return [while_loop(lambda n, _: n != 1, halve_or_triple, (start[i], start[2])) for i in (0, 1)]


def test_while_loop_runs_any_number_of_rounds_in_one_program():
    assert [steps.item() for _, steps in collatz("xla")] == [111, 0]
    assert executions() == 1


def test_a_check_counts_only_in_rounds_that_run():
    table = torch.arange(3).to("xla")

    def total_below(end):
        zero = table.new_zeros(1)
        return while_loop(lambda i, _: i < end, lambda i, s: (i + 1, s + table[i]), (zero, zero))[1]

    assert total_below(3).item() == 3
    with pytest.raises(IndexError, match="index 3"):
        total_below(2**60).item()


def test_a_loop_of_many_rounds_counts_each_and_stops_at_a_late_check():
    def total(rounds):
        table, start = torch.arange(9000).to("xla"), torch.zeros(1, dtype=torch.int64).to("xla")
        return fori_loop(0, rounds, lambda i, sum_: (i + 1, sum_ + table[i]), start, start)[2]

    assert total(9000).item() == sum(range(9000))
    with pytest.raises(IndexError, match="index 9000 "):
        total(20000).item()


def test_fori_loop_takes_its_bounds_as_inputs():
    x = torch.ones(2).to("xla")
    assert [fori_loop(1, end, lambda v: v * 2, x)[1][0].item() for end in (4, 6, 0)] == [8, 32, 1]
    assert compilations() == 1


def test_a_while_loop_that_needs_gradients_keeps_them():
    weight = torch.tensor(2.0, device="xla", requires_grad=True)
    with pytest.warns(UserWarning, match="needs gradients"):
        fori_loop(0, 3, lambda v: v * weight, torch.ones((), device="xla"))[1].backward()
    assert weight.grad.item() == 12


def test_torch_while_loop_and_cond_do_not_cut_the_graph():
    def program(device):
        x, weight = leaf(2, 3, device=device), leaf(3, 3, device=device)
        outs = [
            torch.cond(truth, lambda x: (x @ weight).t(), lambda x: x.sin().t(), (x,))
            for truth in (x.square().sum() > 0, x.square().sum() < 0)
        ]
        sum(out.square().sum() for out in outs).backward()
        count = torch.zeros((), dtype=torch.int64, device=device)
        looped = torch.while_loop(
            lambda i, v: i < 3, lambda i, v: (i + 1, v * 2), (count, x.detach())
        )
        return outs, x.grad, weight.grad, looped

    same_as_cpu(program)
    assert executions() == 1


def test_only_the_branch_that_is_taken_can_fail():
    table, index = torch.arange(3).to("xla"), torch.tensor([7]).to("xla")

    def look_up(limit):
        return torch.cond(index < limit, lambda i: table[i], lambda i: -i, (index,))

    assert look_up(3).item() == -7
    with pytest.raises(IndexError, match="index 7"):
        look_up(8).item()


@pytest.mark.cpu_plugin
def test_the_interpreter_gives_the_same_results_and_random_numbers(tmp_path):
    def program():
        noise = scan(lambda c, x: (c, torch.rand_like(x)), (), torch.ones(3, 2, device="xla"))[1]
        return on_host((noise, recurrent_program("xla"), collatz("xla")))

    source = """
        import torch
        from tests.compile.test_loops import *
        torch.manual_seed(0)
        noise = scan(lambda c, x: (c, torch.rand_like(x)), (), torch.ones(3, 2, device="xla"))[1]
        torch.save(on_host((noise, recurrent_program("xla"), collatz("xla"))), "results.pt")
        assert compilations() == 0
    """
    run_script(source, tmp_path, XLA_TIER="interpreted")
    torch.testing.assert_close(torch.load(tmp_path / "results.pt"), program(), atol=1e-4, rtol=1e-4)
