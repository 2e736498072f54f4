import itertools
import warnings

import pytest
import torch
from torch import nn

import torch_xla
from tests.support import compilations, same_as_cpu


def _sync(device):
    if device == "xla":
        torch_xla.sync()


@pytest.mark.parametrize("synced", [False, True])
def test_gradients_after_writes_through_base_view_and_sibling(synced):
    writes = [
        lambda base, view: view.mul_(3),
        lambda base, view: base.add_(base.detach().sin()),
        lambda base, view: base.t()[1:4, ::2].mul_(-2),
        lambda base, view: base.as_strided((2, 3), (7, 2), 4).zero_(),
    ]

    def program(device):
        results = []
        for write in writes:
            leaf = torch.randn(4, 6).to(device).requires_grad_()
            base = leaf * 2
            view = base[1:3].view(3, 4)
            if synced:
                _sync(device)
            write(base, view)
            (view.square().sum() + base.sum()).backward()
            results += [view, leaf.grad]
        return results

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        same_as_cpu(program)


def test_as_strided_beyond_its_own_view_keeps_the_gradient():
    def program(device):
        leaf = torch.randn(3, 4).to(device).requires_grad_()
        base = leaf * 1
        wide = base.diagonal().as_strided((3, 3), (4, 1), 0)
        wide.mul_(2)
        return torch.autograd.grad(wide.square().sum(), leaf)

    same_as_cpu(program)


def test_as_strided_beyond_a_part_of_complex_numbers_drops_the_gradient_as_the_cpu_does():
    parts = [torch.real, torch.imag, lambda z: z.t().conj().imag, lambda z: z.conj()[1:3]]
    parts += [lambda z: torch.view_as_complex(torch.view_as_real(z)[1:3])]
    further = [lambda x: x, torch.real, lambda x: x[1:], lambda x: x.as_strided((3,), (1,), 4)]

    def program(device):
        gradients = []
        for part, view in itertools.product(parts, further):
            leaf = torch.randn(4, 4, dtype=torch.complex64).to(device).requires_grad_()
            wide = view(part(leaf * 1).as_strided((2, 2), (6, 3), 3))
            wide.mul_(2)
            gradients += torch.autograd.grad(wide.abs().square().sum(), leaf)
        return gradients

    same_as_cpu(program)


@pytest.mark.parametrize("changes", ["base", "view"])
@pytest.mark.parametrize("needs_grad", [False, True])
def test_gradients_after_an_in_place_change_of_shape(changes, needs_grad):
    reshapes = [torch.Tensor.t_, lambda x: x.unsqueeze_(0), lambda x: x.unsqueeze_(1).squeeze_()]
    views = [lambda x: x[:], lambda x: x[1:, :2], lambda x: x.unfold(0, 2, 1)[1], torch.t]

    def program(device):
        gradients = []
        for reshape, make_view in itertools.product(reshapes, views):
            leaf = torch.randn(3, 3).to(device).requires_grad_()
            base = leaf * 2 if needs_grad else leaf.detach() * 2
            view = make_view(base)
            reshape(base if changes == "base" else view)
            view.select(-1, 0).add_(leaf[0, 1])
            loss = sum((x * torch.randn(x.shape).to(device)).sum() for x in (base, view))
            gradients += torch.autograd.grad(loss, leaf)
        return gradients

    same_as_cpu(program)


@pytest.mark.parametrize("size", [4, 70])
def test_a_write_may_read_what_it_overwrites(size):
    writes = [
        lambda x: x[0].copy_(x[0].flip(0, 1)),
        lambda x: x[1].copy_(x[1].T * 2),
        lambda x: x.view(-1)[3:].copy_(x.view(-1)[:-3] + 1),
        lambda x: x[:, 1:].copy_(x[:, :-1] * 3),
        lambda x: x[2].copy_(x.flip(2)[2]),
        lambda x: x.view(3, -1).index_copy_(0, x.new_ones(1).long(), x[1:2].flip(1).flatten(1)),
        lambda x: [y := x.select_scatter(x.flip(1, 2)[0], 0, 0), x.copy_(y.flip(2) + 1)],
        lambda x: (x + 1).select_scatter((x + 1)[0].flip(1), 0, 0),
    ]

    def program(device):
        arrays = [torch.randint(99, (3, size, size)).float().to(device) for _ in writes]
        return [write(x) for write, x in zip(writes, arrays, strict=True)], arrays

    same_as_cpu(program)


def test_gradients_through_reshaped_parts_of_complex_numbers():
    def program(device):
        leaf = torch.randn(3, 3, 2).to(device).requires_grad_()
        pairs, numbers = leaf * 2, torch.view_as_complex(leaf) * 2
        for part in numbers.imag, numbers.conj().imag, torch.view_as_complex(pairs).conj():
            part.unsqueeze_(0).movedim(1, 0)[1:, :, 1].mul_(3)
        return torch.autograd.grad(pairs.sin().sum() + numbers.exp().real.sum(), leaf)

    same_as_cpu(program)


def test_comparing_part_of_a_mask_in_place_with_a_parameter():
    def program(device):
        mask = torch.ones(2, 3, dtype=torch.bool).to(device)
        mask[0].lt_(torch.tensor([0.5, 2, 3]).to(device).requires_grad_())
        return mask.tolist()

    same_as_cpu(program)


@pytest.mark.parametrize(
    "transform",
    [
        torch.func.grad,
        torch.func.jacfwd,
        torch.func.hessian,
        lambda f: torch.func.vmap(torch.func.grad(f)),
        lambda f: torch.func.grad(torch.func.functionalize(f)),
        lambda f: torch.func.functionalize(torch.func.grad(f)),
    ],
)
def test_writes_to_views_under_function_transforms(transform):
    def loss(x):
        base = x * 2
        view = base.transpose(0, 1)[1:]
        view.select(-1, 0).mul_(3)
        base[0].add_(x[1])
        return view.square().sum() + base.sin().sum()

    same_as_cpu(lambda device: transform(loss)(torch.randn(3, 3, 3).to(device)))


def test_views_of_another_type_share_the_bytes():
    def program(device):
        words = torch.randn(4, 6).to(device)
        words.view(torch.int32)[1] += 1
        words.view(torch.uint8)[2, 1:9] = 7
        torch.view_as_complex(words.view(4, 3, 2))[3].conj().mul_(1j)
        flags = torch.tensor([True, False, True, True, False]).to(device)
        flags[:4].view(torch.int16)[1] = 256
        return [words, words.view(torch.float64).clone(), words.view(torch.int16) + 0, flags]

    same_as_cpu(program, rtol=0, atol=0)


def test_overlapping_writes_are_refused_as_on_the_cpu():
    x = torch.ones(4).to("xla")
    with pytest.raises(RuntimeError, match="single memory location"):
        x[1:].add_(x[:-1])
    with pytest.raises(RuntimeError, match="single memory location"):
        x[:1].expand(3).add_(1)
    assert x.tolist() == [1, 1, 1, 1]


def test_a_moving_offset_becomes_an_input():
    def program(device):
        rows, cache = torch.randn(20, 4).to(device), torch.zeros(2, 20, 4).to(device)
        flat = torch.zeros(40).to(device)
        for t in range(20):
            cache[:, t] = rows[t] * t
            flat[t : t + 12].view(3, 4)[:, :3] += 1
            _sync(device)
        return [cache, flat]

    same_as_cpu(program)
    assert compilations() <= 4


def test_module_to_keeps_tied_weights():
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5, bias=False))
    model[1].weight = weight = model[0].weight
    model.to("xla")
    assert model[0].weight is model[1].weight is weight
    assert weight.is_xla


def test_host_and_device_never_share_memory():
    host = torch.ones(1 << 18)
    moved = host.to("xla")
    host.fill_(2)
    back = moved.cpu()
    moved.add_(5)
    back.neg_()
    assert (host[0], moved[0].item(), back[0]) == (2, 6, -1)


def test_a_view_beyond_its_storage_is_refused():
    x = torch.ones(6).to("xla")
    with pytest.raises(RuntimeError, match="out of bounds"):
        x.as_strided((4,), (2,))
