"""The entries that the sweep leaves out, each with its reason."""

import re

# (modes, entries, reason); the first two are regular expressions that match whole names.
EXCLUSIONS = [
    (".*", r"sparse\..*|to_sparse", "the device has no sparse tensors"),
    (".*", r"jiterator.*", "for CUDA only"),
    ("strided", "native_group_norm", "the CPU misreads a weight that is not contiguous"),
    ("refusals", "histc", "it takes integers, as on other accelerators"),
    (
        "nonfinite",
        r"fft\..*|linalg\..*|.*_solve|geqrf|(var|std)_mean.*",
        "how far an infinity spreads, and where it turns into NaN, depends on the algorithm",
    ),
]


def is_excluded(mode, name):
    return any(
        re.fullmatch(modes, mode) and re.fullmatch(entries, name)
        for modes, entries, _ in EXCLUSIONS
    )
