import glob

import torch

from torch_xla import _exchange
from torch_xla.distributed.fsdp._module import INNER_NAME, METADATA_VERSION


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
    state = {}
    for name, value in files[0]["model"].items():
        if name in metadata["shapes"]:
            rows = torch.stack([file["model"][name] for file in files])
            value = _exchange.from_rows(rows, metadata["shapes"][name])
        state[name.replace(INNER_NAME + ".", "")] = value
    if save_model:
        torch.save({"model": state}, save_path)
    return state, save_path if save_model else ""
