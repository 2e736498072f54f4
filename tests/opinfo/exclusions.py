"""The entries that the sweep leaves out, each with its reason."""

import re

# (modes, entries, reason); the first two are regular expressions that match whole names.
EXCLUSIONS = [
    (".*", r"sparse\..*|to_sparse", "tests/device/test_sparse.py compares sparse tensors"),
    (".*", r"jiterator.*", "for CUDA only"),
    ("strided", "native_group_norm", "the CPU misreads a weight that is not contiguous"),
    (
        "reference|nonfinite",
        "byte|char|short|int|long",
        "C++ leaves open what NaN and floats out of range become as integers",
    ),
    (
        "reference|nonfinite",
        r"special\..*_polynomial_.*",
        "the CPU's answer for a degree that is not finite comes from such a conversion",
    ),
    (
        "reference|nonfinite",
        "special.zeta",
        "at huge exponents the CPU's series overflows into NaN, where the true value is 0",
    ),
    ("second", "grid_sampler_3d", "terms in the thousands cancel, which float32 cannot resolve"),
    ("refusals", "histc|nn.functional.rrelu", "they take more types, as on other accelerators"),
    ("nonfinite", ".*poisson_nll_loss", "an overflow is skipped in a fused multiply-add"),
    ("nonfinite", ".*scaled_dot_product_attention", "the CPU can lose a query's NaN, and give 0"),
    (
        "nonfinite",
        r"fft\..*|stft|qr|native_group_norm|linalg\..*|.*_solve|geqrf|lu.*|logdet|(var|std)_mean.*",
        "how far an infinity spreads, and where it turns into NaN, depends on the algorithm",
    ),
]


def is_excluded(mode, name):
    return any(
        re.fullmatch(modes, mode) and re.fullmatch(entries, name)
        for modes, entries, _ in EXCLUSIONS
    )
