"""Importing this gives `torch.distributed` the `xla` backend, and `pjrt://` for `xla://`."""

import torch.distributed as dist

from torch_xla.distributed import xla_backend

dist.register_rendezvous_handler("pjrt", xla_backend._meet)
