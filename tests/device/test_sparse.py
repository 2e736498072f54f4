"""Sparse tensors on the device, and the gradients of embeddings that are such."""

import copy
import io

import pytest
import torch
from torch import nn

import torch_xla.debug.metrics as met
from tests.support import same_as_cpu

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")
LAYOUTS = [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc]


def matrix(layout, rows=5, columns=7):
    dense = torch.randn(rows, columns) * (torch.rand(rows, columns) > 0.6)
    dense[1] = 0
    return dense.to_sparse(layout=layout)


def on_both(program):
    """For programs that may use the host for any op."""
    results = []
    for device in ("xla", "cpu"):
        torch.manual_seed(0)
        results.append([each.detach().cpu() for each in program(device)])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_products_with_dense_tensors_are_recorded(layout):
    def products(device):
        a = matrix(layout).to(device)
        x, y = (torch.randn(shape).to(device).requires_grad_() for shape in [(7, 3), (2, 5)])
        results = [torch.sparse.mm(a, x), a @ x, y @ a, a @ x[:, 0].detach()]
        results.append(torch.addmm(y.T[:, :1].expand(5, 3), a, x, beta=0.5, alpha=2))
        total = sum(each.square().sum() for each in results)
        return results, torch.autograd.grad(total, [x, y])

    same_as_cpu(products, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("layout", LAYOUTS[:2], ids=str)
def test_the_sparse_factor_gets_its_gradient(layout):
    def program(device):
        a = matrix(layout).to(device).requires_grad_()
        torch.sparse.mm(a, torch.randn(7, 3).to(device)).square().sum().backward()
        return [a.grad.to_dense()]

    on_both(program)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_they_are_made_changed_copied_and_saved(layout):
    def program(device):
        a = matrix(layout).to_dense().to(device).to_sparse(layout=layout)
        assert (a.device.type, a.layout) == (device, layout) and "size=(5, 7)" in repr(a)
        values, twin = a.values(), a.detach().clone()
        a.mul_(3)
        file = io.BytesIO()
        torch.save(a, file)
        loaded = torch.load(io.BytesIO(file.getvalue()))
        assert loaded.device == a.device
        return [a, values, twin, loaded, a.t().to_dense(), a.sin(), a.sum(), a.double()]

    on_both(program)


def test_the_constructors():
    def program(device):
        i, v = torch.tensor([[0, 1, 1, 1], [2, 0, 2, 0]]), torch.arange(4.0)
        coo = torch.sparse_coo_tensor(i.to(device), v.to(device))
        csr = torch.sparse_csr_tensor([0, 1, 3], [2, 0, 2], [1.0, 2, 3], device=device)
        empty = torch.zeros(2, 3, layout=torch.sparse_coo, device=device)
        return [coo.coalesce(), coo.to_dense(), csr, empty, coo + coo, copy.deepcopy(coo)]

    on_both(program)


def test_an_index_outside_the_matrix_raises():
    a = torch.sparse_coo_tensor([[0], [9]], [1.0], (2, 2), device="xla", check_invariants=False)
    with pytest.raises((IndexError, RuntimeError), match="out of"):
        (a @ torch.ones(2, 2, device="xla")).cpu()


@pytest.mark.parametrize("kind", [nn.Embedding, nn.EmbeddingBag])
@pytest.mark.parametrize(
    ("optimizer", "options"),
    [("SparseAdam", {}), ("SGD", {}), ("SGD", {"momentum": 0.9}), ("Adagrad", {})],
)
def test_embeddings_train_on_sparse_gradients(kind, optimizer, options):
    def trained(device):
        table = kind(9, 4, sparse=True, padding_idx=2).to(device)
        steps = getattr(torch.optim, optimizer)(table.parameters(), 0.1, **options)
        for step in range(3):
            steps.zero_grad()
            for ids in ([[1, 4, 4], [step, 7, 2]], [[4, 8, 0]]):
                (table(torch.tensor(ids).to(device)) - 1).square().sum().backward()
            assert table.weight.grad.is_sparse
            steps.step()
        return [table.weight]

    on_both(trained)


def test_a_sparse_update_leaves_the_table_on_the_device():
    table = nn.Embedding(1000, 8, sparse=True).to("xla")
    table(torch.tensor([3, 3, 5]).to("xla")).sum().backward()
    met.clear_all()
    torch.optim.SGD(table.parameters(), 0.1).step()
    assert met.metric_data("InboundData") is None


def test_an_empty_one_grows_in_place():
    def program(device):
        total, part = torch.zeros(5, 7).to_sparse().to(device), matrix(torch.sparse_coo).to(device)
        return [total.add_(part).to_dense(), torch.zeros_like(part.to_sparse_csr()).to_dense()]

    on_both(program)


def test_views_of_complex_values_have_gradients():
    def program(device):
        x = torch.randn(3, dtype=torch.complex64).to(device).requires_grad_()
        values = torch.sparse_coo_tensor([[0, 2, 2]], x, device=device).coalesce().values()
        return torch.autograd.grad(values.real.square().sum(), x)

    on_both(program)


def test_invariants_are_checked():
    values = torch.ones(2, device="xla")
    options = {"size": (3,), "check_invariants": True, "is_coalesced": True, "device": "xla"}
    assert torch.sparse_coo_tensor([[0, 2]], values, **options).is_coalesced()
    with pytest.raises(RuntimeError, match="uncoalesced"):
        torch.sparse_coo_tensor([[2, 0]], values, **options)
