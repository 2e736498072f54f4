"""Ways to call an operator. Each gives a dict of what has to be the same on every device."""

import torch
from torch.utils._pytree import tree_map

from .placement import Place, tensors


def forward(op, sample, place):
    args, kwargs = place.arguments(op, sample)
    return {"result": op(*args, **kwargs), "argument": tensors((args, kwargs))}


def _pull_back(outputs, leaves, seed, **options):
    outputs = [output for output in outputs if output.requires_grad]
    generator, cotangents = torch.Generator().manual_seed(seed), []
    for output in outputs:  # Multiples of 1/32 are the same in every dtype.
        real, imaginary = torch.randint(-64, 65, (2, *output.shape), generator=generator) / 32
        cotangent = torch.complex(real, imaginary) if output.is_complex() else real
        cotangents.append(cotangent.to(output.dtype).to(output.device))
    return torch.autograd.grad(outputs, leaves, cotangents, materialize_grads=True, **options)


def _outputs_and_leaves(op, sample, place):
    args, kwargs = place.arguments(op, sample)
    outputs = tensors(sample.differentiable_part(op(*args, **kwargs)))
    return outputs, [leaf for leaf in tensors((args, kwargs)) if leaf.requires_grad]


def backward(op, sample, place):
    return {"gradient": _pull_back(*_outputs_and_leaves(op, sample, place), sample.seed)}


def second_backward(op, sample, place):
    """Squaring the outputs gives even a linear operator a second derivative."""
    outputs, leaves = _outputs_and_leaves(op, sample, place)
    squares = [output * output for output in outputs if output.requires_grad]
    gradients = _pull_back(squares, leaves, sample.seed, create_graph=True)
    return {"gradient": _pull_back(gradients, leaves, sample.seed + 1)}


def in_place(op, sample, place):
    args, kwargs = place.arguments(op, sample)
    base = place.framed(sample.input)
    view = base[..., 1]
    result = op.inplace_variant(view, *args[1:], **kwargs)
    return {"result": result, "margin": base[..., ::2], "identity": result is view}


def out(op, sample, place):
    args, kwargs = Place("cpu").arguments(op, sample)
    bases = tree_map(lambda like: place.framed(torch.ones_like(like)), op(*args, **kwargs))
    args, kwargs = place.arguments(op, sample)
    op(*args, **kwargs, out=tree_map(lambda base: base[..., 1], bases))
    return {
        "result": tree_map(lambda base: base[..., 1], bases),
        "margin": tree_map(lambda base: base[..., ::2], bases),
    }


def _strided(op, sample, place, layout):
    args, kwargs = place.arguments(op, sample, layout)
    result = op(*args, **kwargs)
    given = tensors((args, kwargs))
    filled = [tensor for tensor in tensors(result) if tensor.numel()]
    return {
        "result": result,
        "argument": given,
        "aliasing": str([[torch._C._is_alias_of(t, each) for each in given] for t in filled]),
        "strides": str([[t.stride(i) for i in range(t.dim()) if t.size(i) > 1] for t in filled]),
    }


def stepped(op, sample, place):
    return _strided(op, sample, place, Place.stepped)


def transposed(op, sample, place):
    return _strided(op, sample, place, Place.transposed)


def error(op, sample, place):
    args, kwargs = place.arguments(op, sample, Place.stored)
    try:
        place.read([op(*args, **kwargs)])  # A check of values may wait for the read.
    except Exception as raised:
        return {"exception": type(raised).__name__}
    return {"exception": None}
