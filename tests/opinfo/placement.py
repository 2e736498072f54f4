"""Puts a sample's tensors on a device, in a chosen layout."""

import torch
from torch.utils._pytree import tree_leaves, tree_map_only


def tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def is_inexact(tensor):
    return tensor.is_floating_point() or tensor.is_complex()


def widen(tensor):
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


class Place:
    """Where a trial runs: on a device, and if `wide`, in double precision."""

    def __init__(self, device, wide=False):
        self.device, self.wide, self._storages = device, wide, {}

    def dense(self, tensor):
        tensor = widen(tensor) if self.wide and is_inexact(tensor) else tensor
        return tensor.clone(memory_format=torch.contiguous_format).to(self.device)

    def framed(self, tensor):
        """A larger tensor whose [..., 1] is `tensor`."""
        margin = torch.full_like(tensor, 3)
        return self.dense(torch.stack([margin, tensor, margin], -1))

    def stepped(self, tensor):
        return self.framed(tensor)[..., 1]

    def transposed(self, tensor):
        if tensor.dim() < 2:
            return self.stepped(tensor)
        return self.dense(tensor.transpose(0, -1)).transpose(0, -1)

    def stored(self, tensor):
        """Keeps the strides, the offset, and any overlap with other arguments."""
        storage = tensor.untyped_storage()
        key = storage.data_ptr(), tensor.dtype
        if key not in self._storages:
            self._storages[key] = self.dense(tensor.new_empty(0).set_(storage))
        flat = self._storages[key]
        if tensor.is_contiguous() and tensor.numel() == flat.numel():
            return flat.view(tensor.shape)
        return flat.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    def arguments(self, op, sample, layout=dense):
        if op.name.startswith("as_strided"):
            layout = Place.stored

        def move(tensor):
            moved = layout(self, tensor.detach())
            return moved.detach().requires_grad_() if tensor.requires_grad else moved

        given = [sample.input, *sample.args], sample.kwargs
        args, kwargs = tree_map_only(torch.Tensor, move, given)
        if op.name == "tensor_split":  # PyTorch wants the split points on the CPU.
            args[1:] = sample.args
        if "device" in kwargs or op.is_factory_function:
            kwargs["device"] = self.device
        return args, kwargs

    def read(self, tree):
        """On the CPU. The first read runs all that is pending as one program."""
        return tree_map_only(torch.Tensor, lambda tensor: tensor.detach().cpu(), tree)
