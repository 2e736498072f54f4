"""The corners of products, factorisations and Fourier transforms, against the CPU."""

from math import nan

import pytest
import torch

from tests.support import run_script, same_results


def randn(*shape, dtype=None):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)), dtype=dtype)


def test_a_beta_of_zero_hides_nan():
    def compute(bias, a):
        return {
            "addmm": torch.addmm(bias, a, a, beta=0, alpha=2),
            "addmv": torch.addmv(bias, a, a[0], beta=0.0),
            "addr": torch.addr(bias, a[0], a[1], beta=0),
            "baddbmm": torch.baddbmm(bias, a[None], a[None], beta=0),
            "no terms": torch.addmm(a, a[:, :0], a[:0], beta=3),
        }

    same_results(compute, torch.full((3,), nan), randn(3, 3))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_short_floats_are_rounded_once(dtype):
    def compute(ones):
        return {"addmm": torch.addmm(ones[:, :2] * -4096, ones, ones.T)}

    same_results(compute, torch.ones(2, 4099, dtype=dtype), rtol=0, atol=0)


@pytest.mark.parametrize("ends", [[5, 5, 44, 48], [0, 48, 48, 48]])
def test_grouped_products(ends):
    def compute(tokens, experts, ends):
        return {
            "rows": torch._grouped_mm(tokens, experts, ends),
            "columns": torch._grouped_mm(experts.mT, tokens.T, ends),
            "terms": torch._grouped_mm(tokens.T, tokens, ends),
        }

    same_results(compute, randn(48, 8), randn(4, 8, 12), torch.tensor(ends, dtype=torch.int32))


def test_cholesky_names_the_minor_that_fails():
    def compute(a):
        factors, info = torch.linalg.cholesky_ex(a)
        return {"info": info, "good": factors[0]}

    a = torch.stack([torch.eye(4) + 1, torch.ones(4, 4), -torch.eye(4), torch.eye(4)])
    a[3, 3, 3] = 0
    same_results(compute, a)
    with pytest.raises(torch.linalg.LinAlgError, match="order 2"):
        torch.linalg.cholesky(a.to("xla"))


def test_factorisations_reach_double_precision():
    def compute(a):
        square = a.mH @ a
        return {
            "qr": torch.linalg.qr(a),
            "solve": torch.cholesky_solve(a.mH, torch.linalg.cholesky_ex(square).L),
        }

    same_results(compute, randn(40, 24, dtype=torch.complex128), rtol=1e-11, atol=1e-11)


def test_lu_takes_lapacks_pivots():
    def compute(a):
        singular = a[:3, :3] * torch.tensor([1, 0, 1], device=a.device)
        return {
            "wide": torch.linalg.lu_factor_ex(a[:3]),
            "singular": torch.linalg.lu_factor_ex(singular),
            "det": torch.ops.aten._linalg_det(a),
            "slogdet": torch.ops.aten._linalg_slogdet(singular)[:2],
            "solve": torch.ops.aten._linalg_solve_ex(a, a[0]),
        }

    same_results(compute, randn(5, 5, dtype=torch.float64))


@pytest.mark.cpu_plugin
def test_lapack_keeps_what_it_does_better():
    def compute(a):
        return torch.linalg.eigh(a[:3, :3]), torch.linalg.cholesky_ex(a)

    host_ops = ["aten::_linalg_eigh", "aten::linalg_cholesky_ex"]
    same_results(
        compute, torch.eye(40) + randn(40).outer(randn(40)), host_ops=host_ops, rtol=0, atol=0
    )


def test_an_accelerator_finds_eigenvectors_itself(tmp_path):
    source = """
        import torch, torch_xla.debug.metrics as met

        torch.manual_seed(0)
        a = torch.randn(2, 6, 6, dtype=torch.complex64)
        a = a + a.mH
        values, vectors = (x.cpu() for x in torch.linalg.eigh(a.triu().to("xla"), UPLO="U"))
        torch.testing.assert_close(values, torch.linalg.eigvalsh(a), rtol=0, atol=1e-4)
        torch.testing.assert_close(a @ vectors, vectors * values[:, None], rtol=0, atol=1e-4)
        assert not met.executed_fallback_ops()
    """
    run_script(source, tmp_path, XLA_CPU_AS_ACCELERATOR="1", XLA_TIER="compiled")


def test_fourier_transforms():
    def compute(x):
        return {
            "four dims": torch.fft.ifftn(x, norm="ortho"),
            "real": torch.fft.rfftn(x, dim=(2, 0)),
            "odd length": torch.fft.irfft2(x * (1 + 2j), s=(3, 7), dim=(1, 3), norm="forward"),
        }

    same_results(compute, randn(2, 3, 5, 4))


@pytest.mark.cpu_plugin
@pytest.mark.parametrize("settings", [{"XLA_CPU_AS_ACCELERATOR": "1"}, {"XLA_CPU_KERNELS": "none"}])
def test_a_product_that_is_left_to_xla_sees_each_update_of_its_weight(tmp_path, settings):
    source = """
        import torch, torch_xla

        x, weight = (torch.ones(256, 256).to("xla") for _ in range(2))
        for step in range(1, 5):
            product = x @ weight
            torch_xla.sync(wait=True)
            assert product.cpu().eq(256 * step).all()
            weight.add_(1)
            torch_xla.sync(wait=True)
    """
    run_script(source, tmp_path, XLA_TIER="compiled", **settings)
