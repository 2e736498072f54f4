"""What rests on PyTorch's private parts still fits them, and touches no more than it has to."""

import inspect
import os
import re
import subprocess
import sys

import pytest
import torch
import torch.distributed.checkpoint
import torch.utils.checkpoint

from tests.support import ROOT, script_result
from torch_xla import _XLAC
from torch_xla._compat import binary, supported, wrapping
from torch_xla._distributed import shards
from torch_xla.distributed.fsdp import XlaFullyShardedDataParallel

VERSION = supported.minor_version(torch.__version__)

# The parameters that each wrapper counts on. None is for a function in C, which shows none.
SIGNATURES = {
    "MultiheadAttention.forward": "self query key value key_padding_mask need_weights attn_mask "
    "average_attn_weights is_causal",
    "TransformerEncoder.forward": "self src mask src_key_padding_mask is_causal",
    "TransformerEncoderLayer.forward": "self src src_mask src_key_padding_mask is_causal",
    "_CheckpointFrame.__init__": "self recompute_fn early_stop unpack_error_cb metadata_fn",
    "torch.distributed.checkpoint.state_dict_saver._save_state_dict": "state_dict storage_writer "
    "process_group coordinator_rank no_dist planner use_collectives",
    "torch.distributed.checkpoint.state_dict_loader._load_state_dict": "state_dict storage_reader "
    "process_group coordinator_rank no_dist planner",
    "torch.nn.utils.clip_grad._get_total_norm": "tensors norm_type error_if_nonfinite foreach",
    "torch.serialization._open_file_like": "name_or_buffer mode",
    "torch.serialization._open_zipfile_writer": "name_or_buffer",
    "RecursiveScriptModule.save": "self f kwargs",
    "torch.export.save": "ep f extra_files opset_version pickle_protocol",
    "Tensor.__deepcopy__": "self memo",
    "Tensor.__dlpack__": "self stream max_version dl_device copy"
    + (" read_only" if VERSION >= "2.14" else ""),
    "Tensor.__dlpack_device__": "self",
    "Tensor._reduce_ex_internal": "self proto",
    "UntypedStorage._set_from_file": None,
    "UntypedStorage._write_file": None,
    "UntypedStorage.clone": "self",
    "UntypedStorage.resize_": None,
    "_TorchCompileInductorWrapper.__call__": "self model_ inputs_"
    + (" config_patches" if VERSION >= "2.12" else ""),
    "profile.__exit__": "self exc_type exc_val exc_tb",
    "profile._start_trace": "self",
    "DistributedDataParallel._pre_forward": "self inputs kwargs",
    "SyncBatchNorm.forward": "self input",
    "torch.optim.optimizer._get_fused_kernels_supported_devices": "",
    "torch.random._seed_custom_device": "seed",
    "torch.utils._foreach_utils._get_foreach_kernels_supported_devices": "",
    "torch.utils.checkpoint._run_fn_with_dynamo_disabled": "fn args kwargs",
    "torch.utils.checkpoint.detach_variable": "inputs",
}
FIRST_IN = {"_upsample_lanczos2d_aa": "2.12", "_upsample_lanczos2d_aa_backward": "2.12"}


def parameters_of(function):
    return (
        " ".join(inspect.signature(function).parameters) if inspect.isfunction(function) else None
    )


def test_wrapped_functions_have_the_signatures_that_their_wrappers_expect():
    shards._adapt_pytorch()  # some are wrapped only for FSDP
    XlaFullyShardedDataParallel(torch.nn.Linear(2, 2).to("xla"))(torch.ones(2, device="xla"))
    assert {name: parameters_of(f) for name, f in wrapping.originals.items()} == SIGNATURES


def test_each_lowering_has_an_operator():
    def exists(name):
        namespace, _, rest = name.rpartition("::")
        packet, _, overload = rest.partition(".")
        found = getattr(getattr(torch.ops, namespace or "aten"), packet, None)
        return found is not None and (overload or "default") in found.overloads()

    missing = {name for name in _XLAC._lowered_ops() if not exists(name)}
    assert missing == {name for name, version in FIRST_IN.items() if version > VERSION}


def test_private_names_of_pytorch_stay_in_one_folder():
    private = re.compile(r"\btorch(\.\w+)*\._[A-Za-z]|from torch\b\S* import (.*[ (])?_[A-Za-z]")
    found = [
        f"{path.relative_to(ROOT)}: {line}"
        for path in ROOT.glob("torch_xla/**/*.py")
        if "_compat" not in path.parts
        for line in path.read_text().splitlines()
        if private.search(line)
    ]
    assert found == []


@pytest.mark.parametrize("version", ["2.11.0+cu130", "2.12.1", "2.14.0a0+git1234"])
def test_patch_releases_and_cuda_builds_are_supported(version):
    assert supported.minor_version(version) == version[:4]


@pytest.mark.parametrize("version", ["2.10.0", "2.1.1", "2.15.0+cpu"])
def test_an_unsupported_pytorch_is_named_by_the_import_and_the_build(
    version, tmp_path, monkeypatch
):
    message = f"works with PyTorch 2.11 to 2.14, but PyTorch {version} is installed"
    monkeypatch.setattr(torch, "__version__", version)
    with pytest.raises(ImportError, match=re.escape(message)):
        binary.folder()
    (tmp_path / "version.py").write_text(f"__version__ = '{version}'\n")
    done = subprocess.run(
        [sys.executable, ROOT / "tools/packaging/pytorch_folders.py"],
        env={**os.environ, "TORCH_FOLDERS": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr


def test_sources_without_the_extension_say_so(tmp_path, monkeypatch):
    monkeypatch.setattr(binary, "_BINARIES", tmp_path / "torch_xla/_binaries")
    (tmp_path / "CMakeLists.txt").touch()
    with pytest.raises(ImportError, match="has not been built"):
        binary.folder()


def test_a_package_built_for_another_pytorch_says_how_to_rebuild_it(tmp_path, monkeypatch):
    monkeypatch.setattr(binary, "_BINARIES", tmp_path / "torch_xla/_binaries")
    module = binary._BINARIES / "2.12" / os.path.basename(_XLAC.__file__)
    module.parent.mkdir(parents=True)
    module.touch()
    monkeypatch.setattr(torch, "__version__", "2.12.1")
    assert binary.folder() == str(module.parent)
    monkeypatch.setattr(torch, "__version__", "2.14.1")
    with pytest.raises(ImportError, match=r"built for PyTorch 2\.12, .* from its source"):
        binary.folder()


@pytest.mark.parametrize(("device", "keeps_threads"), [("cpu", True), ("xla", False)])
def test_only_a_backward_pass_over_the_device_gives_up_its_threads(device, keeps_threads):
    torch.ones(1, device="xla")
    x, seen = torch.ones(2, requires_grad=True), []
    x.register_hook(lambda _: seen.append(torch.autograd.is_multithreading_enabled()))
    (x.to(device) * 3).cpu().sum().backward()
    assert seen == [keeps_threads] and x.grad.tolist() == [3, 3]


def test_symbolic_integers_are_patched_only_once_there_is_a_bounded_size(tmp_path):
    source = """
        import json, torch
        before = dict(vars(torch.SymInt))
        import torch_xla
        x = torch.arange(4, device="xla")
        x.nonzero().cpu()
        untouched = dict(vars(torch.SymInt)) == before
        with torch_xla.bounded_shapes():
            size = x.nonzero().shape[0]
        print(json.dumps([untouched, type(size).__name__, f"{size:03d}"]))
    """
    assert script_result(source, tmp_path) == [True, "SymInt", "003"]
