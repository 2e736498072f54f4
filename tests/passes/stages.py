"""The pending graph of some tensors, as it is after each pass."""

import re
from collections import Counter

import torch

import torch_xla


def rand(*shape, dtype=torch.float32):
    return torch.rand(shape).to("xla", dtype).detach()


def stages(tensors, target="cpu"):
    tensors = [tensors] if isinstance(tensors, torch.Tensor) else list(tensors)
    return dict(torch_xla._XLAC._stages_of(tensors, target))


def instructions(text):
    """How often each occurs. A call of a kernel goes by the kernel's name, such as `lazuli_sum`."""
    names = re.findall(r'= "(?:stablehlo\.)?([\w.]+)"\(', text)
    return Counter([*names, *re.findall(r'call_target_name = "(\w+)"', text)])


def final(tensors, target="cpu"):
    return list(stages(tensors, target).values())[-1]


def around(name, tensors, target="cpu"):
    """The instructions before and after one pass."""
    texts = stages(tensors, target)
    before = list(texts)[list(texts).index(name) - 1]
    return instructions(texts[before]), instructions(texts[name])
