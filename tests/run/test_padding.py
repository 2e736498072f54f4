"""On an accelerator, graphs that differ only in their sizes share a few programs."""

import textwrap

import pytest

from tests.support import run_script

PRELUDE = """
import random, pytest, torch, torch.nn.functional as F, torch_xla
import torch_xla.debug.metrics as met
from tests.support import compilations, on_host

def refused():
    return [name for name in met.counter_names() if name.startswith("UnpaddedGraph")]

def agrees(program, **tolerances):
    results = []
    for device in ("xla", "cpu"):
        torch.manual_seed(0)
        results.append(on_host(program(device)))
    torch.testing.assert_close(*results, **({"rtol": 1e-3, "atol": 1e-4} | tolerances))

def llama():
    import transformers
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=99, **sizes, **heads))
"""


@pytest.fixture
def run(tmp_path):
    return lambda source, **variables: run_script(
        PRELUDE + textwrap.dedent(source), tmp_path, XLA_CPU_AS_ACCELERATOR="1", **variables
    )


def test_training_on_sixty_lengths(run):
    run("""
        def train(device):
            model, losses = llama().to(device), []
            optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
            for length in random.Random(0).sample(range(8, 200), 60):
                ids = torch.randint(99, (3, length)).to(device)
                loss = model(ids, labels=ids).loss
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                torch_xla.sync()
                losses.append(loss.detach())
            return losses, list(model.parameters())

        agrees(train, atol=1e-3)
        assert compilations() <= 10 and met.counter_value("PaddedGraph") >= 50, refused()
    """)


def test_generating_with_a_cache_that_grows(run):
    run("""
        def generate(device):
            prompt = torch.randint(3, 99, (2, 7)).to(device)
            lengths = {"min_new_tokens": 64, "max_new_tokens": 64}
            return llama().eval().to(device).generate(prompt, do_sample=False, **lengths)

        agrees(generate)
        assert compilations() <= 10 and met.counter_value("PaddedGraph") >= 55, refused()
    """)


def test_two_sizes_that_vary_and_batch_norm_over_one(run):
    run(
        """
        def train(device):
            model = torch.nn.Sequential(torch.nn.Linear(6, 8), torch.nn.BatchNorm1d(8)).to(device)
            optimizer, draw = torch.optim.SGD(model.parameters(), 0.1), random.Random(1)
            for _ in range(20):
                nodes, edges = draw.randrange(10, 60), draw.randrange(20, 64)
                source, target = torch.randint(nodes, (2, edges)).to(device)
                x = model(torch.randn(nodes, 6).to(device))
                (torch.zeros_like(x).index_add(0, target, x[source]) - 1).square().mean().backward()
                optimizer.step()
                optimizer.zero_grad()
                torch_xla.sync()
            return model.state_dict()

        agrees(train)
        assert compilations() <= 5, refused()
    """,
        XLA_TIER="compiled",
    )


def test_a_wrong_guess_and_an_op_without_a_rule_cost_only_compilations(run):
    run(
        """
        def program(device):
            sizes = [(3, 6), (4, 8), (5, 10), (5, 11), (9, 2), (7, 7)]
            grids = [torch.randn(size).to(device) for size in sizes]
            return [[(x.softmax(0) @ x.T).cpu(), x.roll(1, 0).cpu()] for x in grids]

        agrees(program)
        assert met.counter_value("PaddedGraph") >= 5 and refused() == ["UnpaddedGraph/aten::roll"]
    """,
        XLA_TIER="compiled",
    )


def test_padding_fails_no_check_and_hides_none(run):
    run(
        """
        from tests.support import late

        def lookup(rows, last):
            return torch.arange(rows).to("xla")[late([*range(rows - 1), last])].sum().item()

        assert [lookup(rows, 0) for rows in (3, 4, 5)] == [1, 3, 6]
        with pytest.raises(IndexError, match="size 6"):
            lookup(6, 6)
        assert met.counter_value("PaddedGraph") == 3
    """,
        XLA_TIER="compiled",
    )


def test_a_size_that_stays_gets_a_program_of_its_own(run):
    run(
        """
        for rows in [3, *[100] * 40]:
            assert (torch.ones(rows, 2).to("xla") * 2).sum().item() == 4 * rows
        assert compilations() == 3 and met.counter_value("PaddedGraph") < 16
    """,
        XLA_TIER="compiled",
    )


def test_random_numbers_are_those_of_the_real_sizes(run):
    source = """
        torch.manual_seed(0)
        print([F.dropout(torch.ones(3, n).to("xla")).tolist() for n in range(4, 9)])
        print(met.counter_value("PaddedGraph"))
    """
    padded, exact = (
        run(source, XLA_TIER="compiled", XLA_PAD_SIZES=on).stdout.splitlines() for on in "10"
    )
    assert padded[0] == exact[0] and (padded[1], exact[1]) == ("4", "None")


def test_setting_a_model_up_compiles_nothing_op_by_op(run):
    run("""
        for width in range(20, 50):
            layer = torch.nn.Linear(width, width, device="xla")
            torch.nn.init.orthogonal_(layer.weight)
            assert layer.weight.norm().item() == pytest.approx(width**0.5, rel=1e-3)
        assert compilations() == 0
    """)
