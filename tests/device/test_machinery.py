"""The parts of PyTorch around the operators: autograd's modes, generators, copies and files."""

import copy
import io
import pickle

import pytest
import torch
import torch.autograd.forward_ad as forward_ad
from torch import func, nn

import torch_xla
from tests.support import ROOT, same_as_cpu

DATA = ROOT / "tests/data"


def randn(device, *size):
    return torch.randn(size).to(device, copy=True)


def reloaded(data, **options):
    stream = io.BytesIO()
    torch.save(data, stream)
    stream.seek(0)
    return torch.load(stream, **options)


def test_forward_mode_through_views_and_writes():
    def program(device):
        x, tangent, weight = randn(device, 3, 4), randn(device, 3, 4), randn(device, 4, 4)
        with forward_ad.dual_level():
            y = forward_ad.make_dual(x, tangent).sin() @ weight
            y[1].mul_(y[0].clone())
            plain = torch.zeros(5, 4, device=device)
            plain[1:4] = y
            results = [y.t().softmax(0), plain, x * y + 2, y.sgn(), nn.functional.gelu(y)]
            return [tuple(forward_ad.unpack_dual(result)) for result in results]

    same_as_cpu(program)


def test_function_transforms():
    def program(device):
        model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1)).to(device)
        weights, x = dict(model.named_parameters()), randn(device, 5, 3)

        def loss(weights, row):
            return func.functional_call(model, weights, row).square().sum()

        def writes(row):
            row = row.clone()
            row[1:].add_(1)
            return row

        return [
            func.vmap(func.grad(loss), (None, 0))(weights, x),
            func.jacrev(model)(x[0]),
            func.jacfwd(model)(x[1]),
            func.hessian(loss, 1)(weights, x[2]),
            func.jvp(model, (x,), (x.cos(),)),
            func.functionalize(writes)(x),
            func.vmap(writes)(x),
            torch.autograd.functional.jacobian(model, x[3], vectorize=True),
        ]

    same_as_cpu(program)


def test_vmap_draws_as_it_is_told():
    x = torch.ones(2, 64, device="xla")
    same, different = (
        func.vmap(lambda row: nn.functional.dropout(row) + torch.rand_like(row), randomness=how)(x)
        for how in ("same", "different")
    )
    assert torch.equal(*same) and not torch.equal(*different)


def test_hooks_see_and_change_gradients():
    def program(device):
        model, x, seen = nn.Linear(3, 2).to(device), randn(device, 4, 3).requires_grad_(), []
        model.register_full_backward_hook(lambda _, into, out: seen.extend([*into, *out]))
        model.bias.register_post_accumulate_grad_hook(lambda p: seen.append(p.grad.mul_(3).clone()))
        with torch.autograd.graph.save_on_cpu():
            y = model(x).exp()
        y.retain_grad()
        y.register_hook(lambda grad: grad * 2)
        y.square().sum().backward()
        return [seen, y.grad, x.grad, model.bias.grad]

    same_as_cpu(program)


@pytest.mark.filterwarnings("ignore:.*(Anomaly|Error detected)")
def test_anomaly_mode_names_the_function():
    x = torch.zeros(2, device="xla", requires_grad=True)
    with pytest.raises(RuntimeError, match="'SqrtBackward0' returned nan"):  # noqa: SIM117
        with torch.autograd.detect_anomaly():
            (x.sqrt() * 0).sum().backward()


def test_inference_mode():
    weight = torch.ones(3, device="xla", requires_grad=True)
    with torch.inference_mode():
        made = weight * 2
        made[1:].add_(1)
        moved = torch.ones(2).to("xla")
    assert made.is_inference() and moved.is_inference() and made.tolist() == [2, 3, 3]
    with pytest.raises(RuntimeError, match="Inplace update to inference tensor"):
        made.add_(1)
    with pytest.raises(RuntimeError, match="Inplace update to inference tensor"):
        made.copy_(torch.ones(3))
    with pytest.raises(RuntimeError, match="cannot be saved for backward"):
        made * weight


def test_generators_of_ones_own():
    def draw(generator):
        return torch.rand(8, device="xla", generator=generator).tolist()

    generator, default = torch.Generator("xla").manual_seed(5), torch.xla.get_rng_state()
    first, state = draw(generator), generator.get_state()
    copies = [copy.deepcopy(generator), pickle.loads(pickle.dumps(generator))]
    second = draw(generator)
    assert first != second and generator.initial_seed() == 5 and generator.device.type == "xla"
    assert [draw(each) for each in [*copies, generator.set_state(state)]] == [second] * 3
    assert draw(generator.manual_seed(5)) == first and generator.get_offset() == 1
    assert torch.equal(torch.xla.get_rng_state(), default)


def test_fork_rng_and_the_device_module():
    with torch.random.fork_rng(device_type="xla"):
        inside = torch.rand(8, device="xla")
    assert torch.equal(torch.rand(8, device="xla"), inside)
    assert torch.get_device_module("xla") is torch.xla
    states = torch.xla.get_rng_state_all()
    torch.xla.seed_all()
    assert not torch.equal(torch.xla.get_rng_state(), states[0])
    torch.xla.set_rng_state_all(states)
    assert torch.equal(torch.xla.get_rng_state(), states[0])
    with torch.device("xla"):
        assert nn.Linear(2, 2).weight.is_xla and torch.tensor([1.5]).tolist() == [1.5]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, reloaded])
def test_duplicates_keep_sharing_strides_and_gradients(duplicate):
    def program(device):
        base, leaf = randn(device, 3, 4) * 2, nn.Parameter(randn(device, 2))
        leaf.grad = leaf.detach() * 3
        odd = [randn(device, 2).cfloat().mul(1j).conj(), base.bfloat16(), base > 0, base[:0]]
        new = duplicate([base.t()[1:], base, base[1], leaf, *odd])
        new[0].add_(1)
        assert all(tensor.device.type == device for tensor in new)
        facts = [[t.stride(), t.storage_offset(), t.requires_grad, t.is_leaf] for t in new]
        return [new, base, facts, new[3].grad, isinstance(new[3], nn.Parameter)]

    same_as_cpu(program)


def test_shallow_copies_share_and_pickles_do_not():
    def program(device):
        x = randn(device, 4)
        shallow, pickled = copy.copy(x), pickle.loads(pickle.dumps(x[1:]))
        x.add_(1)
        assert shallow.device == pickled.device == x.device
        return [shallow, pickled]

    same_as_cpu(program)


@pytest.mark.parametrize(
    ("saved_on", "map_location", "expected"),
    [
        ("xla", "cpu", "cpu"),
        ("xla", {"xla:0": "cpu"}, "cpu"),
        ("xla", lambda storage, _: storage, "cpu"),
        ("cpu", "xla", "xla"),
        ("cpu", torch.device("xla", 0), "xla"),
    ],
)
@pytest.mark.parametrize("weights_only", [True, False])
def test_map_location(saved_on, map_location, expected, weights_only):
    x = torch.tensor([1.0, 2, 3]).to(saved_on)
    new = reloaded(x[1:], map_location=map_location, weights_only=weights_only)
    assert new.device.type == expected and new.tolist() == [2, 3]


@pytest.mark.parametrize("options", [{}, {"mmap": True}])
def test_a_file_that_an_earlier_version_saved(options):
    saved = torch.load(DATA / "xla_tensors.pt", **options)
    saved["base"].add_(1)
    assert saved["view"].is_xla and saved["view"].tolist() == [2, 5]
    assert saved["weight"].requires_grad and saved["weight"].dtype == torch.bfloat16


def test_the_legacy_file_format_and_a_missing_device():
    stream = io.BytesIO()
    torch.save(torch.tensor([1.0, 2]).to("xla"), stream, _use_new_zipfile_serialization=False)
    loaded = torch.load(io.BytesIO(stream.getvalue()))
    assert loaded.is_xla and loaded.tolist() == [1, 2]
    with pytest.raises(RuntimeError, match="no device xla:9"):
        reloaded(torch.ones(1), map_location="xla:9")


def test_assigning_data_resizing_and_setting():
    def program(device):
        p = nn.Parameter(torch.randn(2))
        p.data = randn(device, 2, 3).double()
        p.square().sum().backward()
        grown, other = randn(device, 4), randn(device, 6)
        view = grown[1:]
        grown.resize_(2, 4)[1] = 7
        grown[0].neg_()
        shrunk = randn(device, 6).resize_(2, 2)
        window = torch.empty(0, device=device).set_(other.untyped_storage(), 1, (2, 2), (1, 2))
        window.mul_(2)
        twin = torch.empty(0, device=device).set_(other)
        out = torch.add(twin, 1, out=torch.empty(0, device=device))
        a, b = randn(device, 2), randn(device, 3)
        torch.utils.swap_tensors(a, b)
        return [p, p.grad, grown, view, shrunk, other, twin.is_set_to(other), out, a, b]

    same_as_cpu(program)


def test_storages_can_be_read_filled_freed_and_copied():
    def program(device):
        x, freed = torch.tensor([1, 2], dtype=torch.int16).to(device), randn(device, 4)
        storage = x.untyped_storage()
        clone = storage.clone()
        storage.fill_(1)
        freed.untyped_storage().resize_(0)
        empty = freed.untyped_storage().nbytes()
        freed.untyped_storage().resize_(16)
        return [
            x,
            clone.cpu().tolist(),
            copy.deepcopy(storage).cpu().tolist(),
            empty,
            freed.fill_(2),
        ]

    same_as_cpu(program)


@torch.library.custom_op("machinery::cube", mutates_args=())
def cube(x: torch.Tensor) -> torch.Tensor:
    return x * x * x


cube.register_autograd(
    lambda ctx, grad: 3 * ctx.x**2 * grad,
    setup_context=lambda ctx, inputs, output: setattr(ctx, "x", inputs[0]),
)


@torch.library.custom_op("machinery::count_", mutates_args=("x",), device_types="cpu")
def count_(x: torch.Tensor, step: int) -> torch.Tensor:
    x.numpy()[...] += step
    return x.nonzero()


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.view_as(x)

    @staticmethod
    def backward(ctx, grad):
        return -grad


def test_user_defined_ops():
    def program(device):
        x, counts = randn(device, 3).requires_grad_(), torch.tensor([5, -2, 0, 1]).to(device)
        cube(Reverse.apply(x)).sum().backward()
        where = count_(counts[1:], 2)
        assert where.device == x.device
        return [x.grad, counts, where]

    same_as_cpu(program, host_ops=["machinery::count_"])


def test_tensor_subclasses_survive_the_device():
    class Tagged(torch.Tensor):
        pass

    x = torch.ones(2).as_subclass(Tagged).to("xla") * 2
    assert type(copy.deepcopy(x)) is Tagged and x.is_xla and x.tolist() == [2, 2]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("kind", "attempt"),
    [
        ("nested", lambda x: torch.nested.nested_tensor([x[0], x[1, 1:]])),
        ("nested", lambda x: torch.nested.nested_tensor([torch.ones(1)]).to("xla")),
        ("quantized", lambda x: torch.quantize_per_tensor(x, 0.1, 0, torch.qint8)),
        ("quantized", lambda x: torch.quantize_per_tensor(x.cpu(), 0.1, 0, torch.qint8).to("xla")),
    ],
)
def test_other_kinds_of_tensor_are_refused(kind, attempt):
    with pytest.raises(NotImplementedError, match=rf"(?s)^(?=.*{kind})(?=.*xla device does not)"):
        attempt(torch.eye(2).to("xla"))
    torch_xla.sync(wait=True)
