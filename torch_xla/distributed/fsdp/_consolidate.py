import glob
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from torch_xla._distributed import exchange
from torch_xla.distributed.fsdp._module import METADATA_VERSION, original_name


def consolidate_sharded_state_dicts(
    state_dict_list: Sequence[Mapping[str, torch.Tensor]], shard_metadata: Mapping[str, Any]
) -> dict[str, torch.Tensor]:
    """Joins the replicas' `state_dict()`, in the order of their ranks."""
    if len(state_dict_list) != (count := shard_metadata["world_size"]):
        raise ValueError(f"Expected the states of {count} replicas, not {len(state_dict_list)}.")
    state = {}
    for name, value in state_dict_list[0].items():
        if name in shard_metadata["shapes"]:
            rows = torch.stack([own[name] for own in state_dict_list])
            value = exchange.from_rows(rows, shard_metadata["shapes"][name])
        state[original_name(name)] = value
    return state


def consolidate_sharded_model_checkpoints(
    ckpt_prefix: str, ckpt_suffix: str = "*.pth", save_path: str = "", save_model: bool = True
) -> tuple[dict[str, torch.Tensor], str]:
    """Joins the replicas' files into the state of the module without its wrappers.

    Each file holds `{'model': state_dict(), 'shard_metadata': get_shard_metadata()}`. Returns the
    state, and the path at which `{'model': state}` was saved, or '' without `save_model`.
    """
    pattern, save_path = ckpt_prefix + ckpt_suffix, save_path or ckpt_prefix + "consolidated.pth"
    files = [
        torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        for path in glob.glob(pattern)
        if path != save_path
    ]
    if not files:
        raise FileNotFoundError(f"No file matches {pattern}.")
    if any(file.get("shard_metadata", {}).get("version") != METADATA_VERSION for file in files):
        raise ValueError(f"A file of {pattern} lacks shard_metadata of version {METADATA_VERSION}.")
    files.sort(key=lambda file: file["shard_metadata"]["rank"])
    metadata, ranks = files[0]["shard_metadata"], [file["shard_metadata"]["rank"] for file in files]
    if ranks != list(range(metadata["world_size"])):
        raise ValueError(f"{pattern} has the ranks {ranks} of {metadata['world_size']} replicas.")
    state = consolidate_sharded_state_dicts([file["model"] for file in files], metadata)
    if save_model:
        torch.save({"model": state}, save_path)
    return state, save_path if save_model else ""
