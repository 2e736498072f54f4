"""Joins the files that FSDP's replicas have saved into one checkpoint."""

import argparse

from torch_xla.distributed.fsdp import consolidate_sharded_model_checkpoints


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ckpt_prefix", required=True, help="how the files' paths begin")
    parser.add_argument("--ckpt_suffix", default="*.pth", help="how they end, as a pattern")
    parser.add_argument("--save_path", default="", help="by default, <prefix>consolidated.pth")
    _, path = consolidate_sharded_model_checkpoints(**vars(parser.parse_args()))
    print(f"Saved {path}")


if __name__ == "__main__":
    main()
