"""Damaged cache entries and exported folders, and settings as people mistype them.

Each trial takes a seed, and fails unless it gets right values or an error that names the cause.
"""

import contextlib
import json
import os
import random
import re
import shutil
import tempfile
from pathlib import Path

import torch

import torch_xla
import torch_xla.debug.metrics as met
import torch_xla.runtime as xr
from torch_xla._compile.export import folder as files
from torch_xla.stablehlo import StableHLOGraphModule

EXPORTED = Path(__file__).parent.parent / "data" / "exported-v1"
# With one program in memory, each of two is looked for on disk when its turn comes.
CACHE_SETTINGS = {
    "XLA_TIER": "compiled",
    "XLA_COMPILATION_CACHE_SIZE": "1",
    "XLA_PERSISTENT_CACHE_MB": "100",
}


def damaged(contents, choose):
    at = choose.randrange(choose.choice([len(contents), min(len(contents), 64)]))
    head, tail, length = contents[:at], contents[at:], choose.choice([1, 8, 16, 512])
    changed = choose.choice(
        [
            head,
            tail,
            head + bytes([tail[0] ^ 1 << choose.randrange(8)]) + tail[1:],
            head + choose.randbytes(length) + tail,
            head + tail[length:],
            head + bytes(len(tail[:length])) + tail[length:],
            head + tail[length : 2 * length] + tail[:length] + tail[2 * length :],
            contents + bytes(length),
            contents.replace(b"\n", b"\r\n"),
            b"[" * 100_000,
        ]
    )
    return changed if changed != contents else damaged(contents, choose)


@contextlib.contextmanager
def spoilt(path, choose):
    """Damages a file, or puts something else in its place."""
    contents = path.read_bytes()
    path.unlink()
    stand_ins = [Path.mkdir, os.mkfifo, lambda path: path.symlink_to(path), lambda path: None]
    if choose.random() < 0.15:
        choose.choice(stand_ins)(path)
    else:
        path.touch(0o600)
        path.write_bytes(damaged(contents, choose))
    yield
    path.rmdir() if path.is_dir() else path.unlink(missing_ok=True)
    path.touch(0o600)
    path.write_bytes(contents)


def _multiply(size):
    x = torch.arange(size * size * 1.0).view(size, size) % 4
    assert torch.equal((x.to("xla").relu() @ x.to("xla")).cpu(), x @ x)


def _compilations(sizes):
    met.clear_counters()
    for size in sizes:
        _multiply(size)
    return met.counter_value("UncachedCompile") or 0


def try_cache(seed):
    choose = random.Random(seed)
    sizes = choose.sample(range(2, 9), 2)
    with tempfile.TemporaryDirectory() as folder:
        xr.initialize_cache(folder)
        _compilations(sizes * 2)
        for _ in range(8):
            assert _compilations(sizes) == 0
            with spoilt(choose.choice(sorted(Path(folder).iterdir())), choose):
                assert _compilations(sizes) == 1


def _edited(value, choose):
    if isinstance(value, dict | list) and value and choose.random() < 0.85:
        value = value.copy()
        key = choose.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if choose.random() < 0.2:
            del value[key]
        else:
            value[key] = _edited(value[key], choose)
        return value
    return choose.choice([None, True, -1, 0, 1, 2**70, 0.5, "x", [], [0], [[]], {}, {"tensor": 0}])


def _call(folder):
    return StableHLOGraphModule.load(folder)(torch.tensor([2, 0]), scale=2)


def _try_damage(folder, choose):
    path = choose.choice(sorted(folder.iterdir()))
    with spoilt(path, choose):
        try:
            rows = _call(folder)["rows"]
        except ValueError as error:
            assert re.search(rf"my model' (has version|is damaged: .*{path.name})", str(error))
        else:
            assert path.name == files.SUMS and rows.tolist() == [[8, 10], [0, 2]]


def _try_nonsense(folder, choose):
    """With right checksums it is another model, so any result will do."""
    path = folder / choose.choice([files.MANIFEST] * 4 + [files.WEIGHTS, files.TEXT])
    contents = path.read_bytes()
    if path.name == files.MANIFEST:
        path.write_text(json.dumps(_edited(json.loads(contents), choose)))
    else:
        path.write_bytes(damaged(contents, choose))
    files.write_sums(folder)
    try:
        _call(folder)
    except (ValueError, TypeError) as error:
        assert "exported" in str(error), error
    except (RuntimeError, IndexError):
        # XLA reads it at the first call, and it holds the checks of indices.
        assert path.name == files.TEXT
    path.write_bytes(contents)
    files.write_sums(folder)


def try_export(seed):
    choose = random.Random(seed)
    with tempfile.TemporaryDirectory() as parent:
        folder = shutil.copytree(EXPORTED, Path(parent, "my model"))
        for _ in range(20):
            _try_damage(folder, choose)
            _try_nonsense(folder, choose)


_SWITCHES = """XLA_SYNC_WAIT XLA_USE_EAGER_DEBUG_MODE XLA_CPU_AS_ACCELERATOR PT_XLA_DEBUG XLA_VERIFY
    XLA_IR_DEBUG XLA_HLO_DEBUG XLA_USE_BF16 XLA_USE_F16 XLA_DOWNCAST_BF16 XLA_USE_SPMD"""
_COUNTS = """PT_XLA_DEBUG_LEVEL PT_XLA_DEBUG_MAX_FRAME XLA_COMPILATION_CACHE_SIZE
    XLA_PERSISTENT_CACHE_MB"""
_MEANINGFUL = {
    **dict.fromkeys(_SWITCHES.split(), "1 0 true false yes no on off"),
    **dict.fromkeys(_COUNTS.split(), f"0 1 007 {2**31} {2**32} {2**63 - 1}"),
    "CPU_NUM_DEVICES": "1 2 03",
    "PJRT_DEVICE": "cpu",
    "XLA_TIER": "auto compiled interpreted direct",
    "XLA_CPU_KERNELS": "auto avx2 none",
    "XLA_SAVE_TENSORS_FMT": "text dot hlo stablehlo",
}
# "\udcff" stands for a byte that is no UTF-8.
_TYPOS = ["{}x", "-{}-", "{0} {0}", "'{}'", "{}.5", "{}é", "{}\udcff", "{}%s%n", "{}" + "9" * 5000]
_FILES = ["PT_XLA_DEBUG_FILE", "XLA_SAVE_TENSORS_FILE", "XLA_PERSISTENT_CACHE_PATH"]
_PATHS = ["log", "a b é", "\udcff", ".", "absent/log", "x" * 5000, "/dev/full", "/dev/null/log"]
_LISTS = ["TF_CPP_VMODULE", "XLA_EXPERIMENTAL"]
_WORDS = ["tensor", "lower", "nonzero", "=", "=5", "=-1", "9" * 30, ",", ":", " ", "\udcff"]


def try_settings(seed):
    """Needs a process that has not used the device."""
    choose = random.Random(seed)
    settings = {"XLA_TIER": "compiled"}
    for name in choose.sample(sorted(_MEANINGFUL), 4):
        spell = choose.choice([str.lower, str.upper, str.title, lambda word: ""])
        blanks = choose.choices(["", "", " ", "\t", "\r\n"], k=2)
        settings[name] = spell(choose.choice(_MEANINGFUL[name].split())).join(blanks)
    settings[choose.choice(_LISTS)] = "".join(choose.choices(_WORDS, k=5))
    suspect, is_typo = choose.choice(_FILES), choose.random() < 0.5
    if is_typo:
        suspect = choose.choice(sorted(_MEANINGFUL))
        word = choose.choice(_MEANINGFUL[suspect].split())
        settings = {suspect: choose.choice(_TYPOS).format(word + "9" * (word == "0"))}
    else:
        settings[suspect] = choose.choice(_PATHS)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.dup2(os.open("stderr", os.O_WRONLY | os.O_CREAT), 2)
        os.environ.pop("XLA_PERSISTENT_CACHE_MB", None)
        os.environ.update(settings, XDG_CACHE_HOME=folder)
        try:
            _multiply(3)
            torch_xla.sync(wait=True)
        except (RuntimeError, ValueError) as error:
            clash = not is_typo and "XLA_VERIFY compares values in their own types" in str(error)
            assert clash or suspect in str(error), (str(error)[:300], ascii(settings)[:600])
        else:
            assert not is_typo, f"accepted: {ascii(settings)[:600]}"
