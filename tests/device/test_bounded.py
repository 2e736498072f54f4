import copy
import io
import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import torch_xla
import torch_xla.debug.metrics as met
from tests.fuzz import chains
from tests.support import compilations, executions, on_host, run_script, script_result


@pytest.fixture(autouse=True)
def _bounded_shapes():
    with torch_xla.bounded_shapes():
        yield


def mask_of(size, count):
    mask = torch.zeros(size, dtype=torch.bool)
    mask[torch.randperm(size)[:count]] = True
    return mask


def rows(count, device="xla"):
    """[<=8, 6], with NaN in the rows that are left out."""
    torch.manual_seed(count)
    mask = mask_of(8, count)
    return torch.randn(8, 6).masked_fill(~mask[:, None], math.nan).to(device)[mask.to(device)]


def one_program_for_all_counts(program, counts=(5, 0, 1, 8)):
    for count in counts:
        want = on_host(program(rows(count, "cpu")))
        before = executions()
        got = program(rows(count))
        torch_xla.sync(wait=True)
        assert executions() == before + 1
        torch.testing.assert_close(on_host(got), want, equal_nan=True)
    assert compilations() <= 1
    assert not met.counter_value("SettledSizes")


@pytest.mark.parametrize("first", range(0, 32, 8))
def test_random_chains_agree_with_the_cpu(first):
    chains.check(range(first, first + 8))


@pytest.mark.cpu_plugin
def test_random_chains_in_the_interpreter(tmp_path):
    source = "from tests.fuzz import chains; chains.check(range(150))"
    run_script(source, tmp_path, XLA_TIER="interpreted")


def test_verification_ignores_the_spare_room(tmp_path):
    source = "from tests.fuzz import chains; chains.check(range(1))"
    run_script(source, tmp_path, XLA_TIER="compiled", XLA_VERIFY="1")


def test_sources():
    def program(x):
        whole = (x * 2).long()
        written = x.clone()
        written[x > 0] = x[x > 0] + 1
        written[x[:, 0] > 0, 1] = 7
        return [
            whole.nonzero(),
            torch.where(x > 0),
            x.masked_select(x[:, :1] > 0),
            x[x[:, 0] > 0, 2:4],
            written,
            whole.unique(return_inverse=True, return_counts=True),
            whole.unique_consecutive(return_inverse=True, return_counts=True),
        ]

    one_program_for_all_counts(program)


def test_factories_and_sizes_as_numbers():
    def program(x):
        count = x.shape[0]
        return [
            torch.zeros(count, 2, device=x.device),
            torch.ones(2, count + 1, device=x.device),
            torch.full((count,), count, device=x.device),
            x.new_full((count, count), 1.5),
            torch.arange(2, 2 * count + 2, 3, device=x.device),
            torch.ones_like(x.t()),
            x.sum(0) / count,
            x.half() * count,
            count - x,
            x.long() < count,
        ]

    one_program_for_all_counts(program)


def test_layers_and_their_gradients():
    def program(x):
        torch.manual_seed(1)
        layers = [nn.Linear(6, 6), nn.LayerNorm(6), nn.GELU(), nn.RMSNorm(6), nn.Linear(6, 4)]
        model = nn.Sequential(*layers).to(x.device)
        scores = model(x)
        heads = scores.unflatten(1, (2, 2)).transpose(0, 1).unsqueeze(0)
        attended = F.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
        losses = [
            F.cross_entropy(scores, x[:, :4].argmax(1), reduction="sum"),
            F.smooth_l1_loss(scores, x[:, 2:], reduction="sum"),
            attended.square().sum(),
            scores.reshape(-1).norm(),
        ]
        sum(losses).backward()
        return [losses, [parameter.grad for parameter in model.parameters()]]

    one_program_for_all_counts(program)


def test_gradients_that_pytorch_would_cut_for():
    def program(x):
        x.requires_grad_()
        sequence, classes = x.t()[None], x.argmax(1)
        losses = [
            x.cumsum(0).sin().sum(),
            x.var(0).sum() + x.std() + x.max() + x.min(),
            F.pad(x.t().reshape(x.shape[0], -1), (1, 0, 2, 1)).cos().sum(),
            F.cross_entropy(sequence, classes[None]),
            (x * F.one_hot(classes, 6)).sum(),
            x.masked_select(x > 0).sum(),
        ]
        sum(losses).backward()
        return [losses, x.grad]

    one_program_for_all_counts(program, counts=(5, 2, 8))


def test_random_numbers_are_those_of_the_real_size():
    def draw(x):
        torch_xla.manual_seed(3)
        return [F.dropout(x, 0.5), torch.rand(2, x.shape[0], device="xla"), torch.randn_like(x)]

    got = draw(rows(5))
    assert executions() == 0
    torch.testing.assert_close(on_host(got), on_host(draw(rows(5, "cpu").to("xla"))))


def test_batches_of_any_length_share_one_program():
    def train(device):
        torch.manual_seed(0)
        model = nn.Sequential(
            nn.Embedding(11, 8), nn.TransformerEncoderLayer(8, 2, 8, 0, batch_first=True)
        ).to(device)
        optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.1), []
        for length in (4, 9, 2, 12):
            ids = torch.randint(8, (3, length))
            ids = torch_xla.bounded(ids, 1, 12) if device == "xla" else ids
            assert len(ids[0]) == length
            optimizer.zero_grad()
            loss = F.cross_entropy(model(ids)[:, :-1].flatten(0, 1), ids[:, 1:].flatten())
            loss.backward()
            optimizer.step()
            torch_xla.sync(wait=True)
            losses.append(loss.item())
        return losses

    got = train("xla")
    assert (compilations(), executions()) == (1, 4)
    torch.testing.assert_close(got, train("cpu"), rtol=1e-4, atol=1e-5)


def test_bounded_passes_gradients_and_refuses_bad_sizes():
    leaf = torch.randn(2, 3, requires_grad=True)
    torch_xla.bounded(leaf, -1, 5).square().sum().backward()
    torch.testing.assert_close(leaf.grad, 2 * leaf.detach())
    with pytest.raises(ValueError, match=r"is 3, .* bound, 2"):
        torch_xla.bounded(leaf, 1, 2)
    with pytest.raises(ValueError, match=r"is 0, .* bound, 4"):
        torch_xla.bounded(torch.ones(0), 0, 4)
    with pytest.raises(IndexError):
        torch_xla.bounded(leaf, 2, 4)


def test_the_bound_shows_in_the_shape_and_the_graph():
    x = rows(3).tanh()
    assert str(x.shape) == "torch.Size([<=8, 6])"
    assert "f32[<=8,6]" in torch_xla._XLAC._get_xla_tensors_text([x])
    assert executions() == 0


def test_looking_costs_one_cut_and_no_compilation():
    for count in (3, 5, 2):
        x = rows(count)
        size = x.shape[0]
        assert (len(x), int(size), x.stride(), f"{size:02d}") == (count, count, (6, 1), f"0{count}")
        assert (size / 2, size * 0.5, {count: True}[size]) == (count / 2, count / 2, True)
        assert (torch.ones(2) * size).tolist() == [count, count]
        assert torch.zeros(x.shape).shape == (count, 6)
        assert repr(x).count("[") == count + 1
        torch.testing.assert_close(x.mean().cpu(), rows(count, "cpu").mean())
    assert compilations() <= 2
    assert executions() == 6


def test_an_op_without_a_rule_settles_the_size():
    def program(device):
        x = rows(3, device).requires_grad_()
        earlier = x.t().exp()
        rolled = x.roll(1, 0) + torch.ones(3, 1, device=device)
        (rolled * earlier.t()).sum().backward()
        return [rolled, earlier.view(6, 3), x.grad, x[-1], x.diagonal(), x.view(torch.int32)]

    got = program("xla")
    assert met.counter_value("SettledSizes/roll") == 1
    assert got[1].shape == (6, 3)
    torch.testing.assert_close(on_host(got), on_host(program("cpu")))


def test_a_real_size_of_one_broadcasts_against_a_plain_size():
    x = rows(1).requires_grad_()
    (x * torch.ones(4, 6, device="xla")).sum().backward()
    assert x.grad.tolist() == [[4] * 6]


def test_a_write_to_the_start_of_a_plain_tensor_keeps_the_rest():
    for count in (3, 0):
        x, whole = rows(count), torch.ones(8, 6).to("xla")
        whole[: x.shape[0]] = x
        want = torch.cat([rows(count, "cpu"), torch.ones(8 - count, 6)])
        torch.testing.assert_close(whole.cpu(), want)


def test_tensors_outlive_their_step():
    x = rows(5).t().contiguous()
    want = rows(5, "cpu").t().contiguous()
    for _ in range(3):
        torch_xla.sync()
        x[1:].add_(x.mean(0))
        want[1:].add_(want.mean(0))
    assert compilations() <= 2
    file = io.BytesIO()
    torch.save(x, file)
    file.seek(0)
    torch.testing.assert_close(on_host([x, copy.deepcopy(x), torch.load(file)]), [want] * 3)


def test_sizes_that_are_not_equal_raise_and_stay_what_they_were():
    a, b = rows(3), rows(5)
    total = a + b
    with pytest.raises(RuntimeError, match=r"sizes (3 and 5|5 and 3)"):
        total.sum().item()
    with pytest.raises(RuntimeError, match="have to be equal"):
        total.cpu()
    assert (len(a), len(b)) == (3, 5)


@pytest.mark.parametrize(
    "op",
    [
        lambda a, b: a.masked_select(b > 0),
        lambda a, b: torch.broadcast_tensors(a, b),
        lambda a, b: a.view(-1, 2, 3) @ b.view(-1, 3, 2),
        lambda a, b: torch.where(a > 0, a, b),
        F.cosine_similarity,
        lambda a, b: a.take_along_dim((b[:, :2] > 0).long(), -1),
        lambda a, b: torch.einsum("bi, bj -> bij", a, b),
        lambda a, b: torch.einsum("...i,...i", a.view(-1, 2, 3), b.view(-1, 2, 3)),
    ],
)
@pytest.mark.parametrize("swapped", [False, True])
def test_a_bounded_size_of_one_broadcasts_against_a_plain_size(op, swapped):
    def program(device):
        pair = [rows(1, device), torch.randn(3, 6).to(device)]
        return on_host(op(*(pair[::-1] if swapped else pair)))

    torch.testing.assert_close(program("xla"), program("cpu"))


@pytest.mark.parametrize("dim", [None, 0, -1])
def test_one_count_of_repeats_holds_for_all_elements(dim):
    def program(device):
        repeats = (rows(1, device)[:, 0] < 100) * 2
        return on_host(torch.randn(3, 2).to(device).repeat_interleave(repeats, dim))

    torch.testing.assert_close(program("xla"), program("cpu"))


@pytest.mark.skipif(torch.__version__ < "2.13", reason="the CPU raises too")
def test_attention_over_nothing_takes_any_type():
    def program(device):
        x = rows(0, device).to(torch.complex64)
        return on_host(F.scaled_dot_product_attention(x, x, x))

    torch.testing.assert_close(program("xla"), program("cpu"))


def test_broadcasting_composites_keep_a_shared_size_bounded():
    def program(x):
        y = x.view(-1, 2, 3)
        return [
            (y @ y.mT).sum(0),
            torch.einsum("...i,...i,i", y, y, x.sum(0)[:3]).sum(0),
            torch.broadcast_tensors(x, x[:, :1])[1].sum(0),
        ]

    one_program_for_all_counts(program)


@pytest.mark.parametrize("change", [torch.Tensor.t_, lambda x: x.unsqueeze_(0)])
@pytest.mark.parametrize("changed", ["base", "view"])
@pytest.mark.parametrize("written", ["base", "view", "neither"])
def test_gradients_of_a_view_after_a_change_of_shape_in_place(change, changed, written):
    def program(device):
        weight = torch.arange(20.0).view(5, 4).to(device).requires_grad_()
        base = weight[weight[:, 0] != 8]
        tensors = {"base": base, "view": base[:, 1:3], "neither": weight.clone()}
        change(tensors[changed])
        tensors["later view"] = tensors["view"][..., :1]
        tensors[written].mul_(3)
        sum(x.square().cumsum(0).sum() for x in tensors.values()).backward()
        return weight.grad.cpu()

    assert torch.equal(program("xla"), program("cpu"))


@pytest.mark.parametrize("dims", [(), (1,), ((0, 1),)])
def test_a_squeezed_tensor_is_reshaped_without_a_copy(dims):
    def program(device):
        x = torch.stack([rows(1, device)] * 2)
        x.squeeze(*dims).flatten().zero_()
        return on_host(x)

    torch.testing.assert_close(program("xla"), program("cpu"))
    assert met.counter_value("SettledSizes/squeeze") == 1


@pytest.mark.parametrize("count", [0, 2])
def test_convolution_over_a_bounded_number_of_channels(count):
    def program(device):
        x = torch.stack([rows(count, device)] * 2)
        return on_host(F.conv1d(x, x[..., :2]))

    torch.testing.assert_close(program("xla"), program("cpu"))


@pytest.mark.parametrize(
    "op",
    [
        lambda x: x.select_scatter(x[..., 0] + 1, 2, 0),
        lambda x: x.slice_scatter(x[:1] + 1, 0, 0, 1),
        lambda x: x.diagonal_scatter(x.diagonal(0, 0, 2) + 1, 0, 0, 2),
        lambda x: x.as_strided_scatter(x.new_ones(2), (2,), (1,)),
    ],
)
def test_scattering_into_an_expanded_tensor_changes_one_copy(op):
    def program(device):
        return on_host(op(rows(3, device).expand(2, -1, -1)))

    torch.testing.assert_close(program("xla"), program("cpu"))


def test_a_histogram_finds_its_own_range_even_of_nothing():
    one_program_for_all_counts(lambda x: x.histc(4))


def test_the_largest_of_nothing_raises():
    with pytest.raises(IndexError, match="non-zero size"):
        rows(0).amax(0).cpu()


def test_batch_norm_of_a_vector_has_no_channels_to_read():
    def normalized(count):
        return F.batch_norm(rows(count)[:, 0], None, None, training=True)

    assert normalized(0).cpu().shape == (0,)
    with pytest.raises(IndexError, match="Dimension out of range"):
        normalized(3)


def test_no_index_of_at_most_one_writes_nothing_to_a_moving_window():
    x = torch.arange(12.0).to("xla")
    for start in (4, 6, 8):
        nowhere = torch.tensor([False]).to("xla").nonzero()[:, 0]
        x[start : start + 2].index_put_((nowhere,), torch.tensor(-1.0).to("xla"))
        assert x.tolist() == list(range(12))


def test_einsum_over_a_size_that_turns_out_one_is_laid_out_as_for_larger_sizes():
    def products(count, device):
        x = rows(count, device).view(-1, 2, 3).permute(2, 1, 0)
        return torch.einsum("...i,...i->...", x, x)

    got = products(1, "xla")
    assert got.stride() == products(2, "cpu").stride() != products(1, "cpu").stride()
    torch.testing.assert_close(got.cpu(), products(1, "cpu"))


def test_a_huge_bound_is_not_laid_out():
    mask = mask_of(1 << 16, 3).to("xla")
    v = torch.ones(1 << 16, device="xla")[mask]
    assert torch.outer(v, v).shape == (3, 3)


def test_switched_off_sizes_are_plain():
    with torch_xla.bounded_shapes(False):
        assert type(rows(3).shape[0]) is int


def test_the_setting_and_the_explainer(tmp_path):
    source = """
        import json, torch, torch_xla
        x = torch.tensor([0, 1, 2]).to("xla").nonzero()
        print(json.dumps([str(x.shape[0]), len(x)]))
    """
    report = tmp_path / "report"
    settings = {"PT_XLA_DEBUG_LEVEL": "2", "PT_XLA_DEBUG_FILE": str(report)}
    result = script_result(source, tmp_path, XLA_EXPERIMENTAL="other:nonzero", **settings)
    assert result == ["<=3", 2]
    assert "a bounded size was needed" in report.read_text()
    assert "program.py:4" in report.read_text()
