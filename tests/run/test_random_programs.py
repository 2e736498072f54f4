"""A seeded slice of `make fuzz`, and the programs with which it has found faults."""

import pytest

from tests.fuzz.campaign import differences_at_once, shrink
from tests.fuzz.machine import check, difference
from tests.fuzz.vetting import vetted
from tests.fuzz.writer import generate
from tests.support import run_script


@pytest.mark.parametrize("seed", range(16))
def test_compiled_programs_agree_with_the_cpu(seed):
    assert difference(generate(seed)) is None


def test_programs_in_threads_at_once_agree_with_the_cpu():
    assert not differences_at_once([20, 20, 21])


@pytest.mark.cpu_plugin
def test_the_other_tiers_and_the_readers_give_no_findings(tmp_path):
    source = """
        import sys
        from tests.fuzz.__main__ import main
        failed = main(['--only', 'interpreted', '--seed', '100', '--count', '60'])
        failed += main(['--only', 'direct', '--seed', '500', '--count', '60'])
        failed += main(['--only', 'auto', '--seed', '200', '--count', '6'])
        failed += main(['--only', 'accelerator', '--seed', '300', '--count', '2'])
        failed += main(['--only', 'cache', '--seed', '400', '--count', '2'])
        failed += main(['--only', 'settings', '--seed', '500', '--count', '8'])
        print('findings:', failed)
    """
    output = run_script(source, tmp_path).stdout
    assert output.endswith("findings: 0\n"), output


def test_a_difference_is_found_and_shrunk():
    planted = ["v900 = data((2,), int64, 0)", "v901 = v900 + (device == 'xla')"]
    program = generate(0)
    program = [planted[0], *program[:8], planted[1]]
    assert shrink(program, difference) == planted


@pytest.mark.parametrize(
    "statement",
    [
        "v2 = v1 / 3",
        "v2 = (v1 / 2).bfloat16()",
        "v2 = (v1 - 9).to(uint8)",
        "v1.t()[1:].add_(v1[1:])",
        "v1.unfold(0, 2, 1).add_(1)",
        "v2 = v1[ints([4])]",
        "near(lambda x: (x - x).reciprocal(), v1)",
        "v2 = v3",
    ],
)
def test_what_the_devices_need_not_agree_on_is_left_out(statement):
    program = ["v1 = data((4, 4), float32, 0)", "v1[0].add_(v1[1])"]
    assert vetted([program[0], statement, program[1]]) == program


def test_constants_are_compared_with_their_signs_and_booleans_do_not_wrap():
    check("""
        v1 = torch.zeros(1, dtype=int64, device=device)
        v2 = data((2,), float32, 0)[v1]
        v3 = v1 > ~v1
        v4 = (v1 == v1) + (v1 == v1)
    """)


@pytest.mark.parametrize("between", ["pass", "sync()"])
def test_a_copy_from_the_host_after_a_failed_op_is_undone(between):
    check(f"""
        v1 = data((3,), float32, 0)
        with recovery(): v1[ints([3])]; {between}; v1.copy_(host((3,), float32, 1))
    """)


def test_as_strided_of_a_bounded_tensor_has_a_gradient():
    check("""
        v1 = data((6,), float32, 0).requires_grad_()
        with bounded_shapes(): v2 = v1[v1 > -9]
        v3 = gradients(v2.as_strided((2,), (2,), 1), v1)
    """)


def test_a_complex_bound_is_refused_at_its_line_after_one_that_was_real():
    check("""
        v1 = data((3,), float32, 0)
        v2 = v1.clamp(-2, 0j)
        v3 = v1.clamp(-2, 1j)
    """)


def test_a_dim_of_size_one_has_a_say_in_the_strides_of_what_is_indexed():
    check("""
        v1 = data((12,), float32, 0).as_strided((1, 3, 2, 2), (6, 2, 6, 1))
        v2 = v1[:, ints([1, 1, 1])]
    """)


@pytest.mark.parametrize("threshold", [-9, 9])
def test_a_bad_index_raises_the_cpus_type_whether_or_not_a_bounded_tensor_is_empty(threshold):
    check(f"""
        v1 = data((3, 1, 5), float32, 0)
        with bounded_shapes(): v2 = v1[v1[:, 0, 0] > {threshold}]
        with recovery(): v2.index_select(2, ints([5]))
        with bounded_shapes(): v3 = v1.masked_select(v1 > {threshold})
        with recovery(): v3.index_select(0, ints([15]))
    """)


@pytest.mark.parametrize("mode", ["enable_grad", "no_grad", "inference_mode"])
@pytest.mark.parametrize("requires_grad", [False, True])
def test_pooling_a_transposed_sequence_gives_the_cpus_strides(mode, requires_grad):
    check(f"""
        v1 = data((2, 3, 4), float32, 0).requires_grad_({requires_grad})
        with torch.{mode}(): v2 = F.max_pool1d(v1.mT, 2, 1)
    """)


@pytest.mark.parametrize(
    "call", ["fill(1, {}, 1)", "copy(1, {}, v2)", "add(1, {}, v2)", "reduce(1, {}, v2, 'prod')"]
)
@pytest.mark.parametrize(("rows", "columns"), [(0, 0), (0, 3), (3, 0)])
def test_indices_into_an_empty_tensor_are_checked_only_if_the_cpu_checks(call, rows, columns):
    check(f"""
        v1 = data(({rows}, {columns}), float32, 0)
        v2 = data(({rows}, 1), float32, 0)
        with recovery(): v1.index_{call.format("ints([7])")}
    """)
