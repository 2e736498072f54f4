"""PyTorch's encoders and attention take a fast path in evaluation, but only on devices that they
know by name. It gives other values for padding, and these wrappers give the same ones on `xla`.

The fast path also takes any nonzero entry of a float mask for -inf. That fault is not copied.
"""

import functools
import math
import types
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from torch_xla import _XLAC
from torch_xla._compat.wrapping import remember
from torch_xla._core.nested import is_on_xla

_Function = Callable[..., Any]


def _is_overridden(tensors: tuple[Tensor, ...]) -> bool:
    """A loop's body is traced under modes of ours, which it would not have on the CPU."""
    return torch.overrides.has_torch_function(tensors) and (
        torch.compiler.is_compiling() or not _XLAC._is_capturing()
    )


def _may_be_fast(x: Tensor, module: nn.Module) -> bool:
    """What all three fast paths ask for."""
    if not is_on_xla(x) or module.training or x.dim() != 3:
        return False
    tensors = (x, *module.parameters())
    return (
        torch.backends.mha.get_fastpath_enabled()
        and not torch.is_autocast_enabled()
        and not _is_overridden(tensors)
        and not (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors))
    )


def _has_fast_form(attention: nn.MultiheadAttention) -> bool:
    return bool(
        attention.batch_first
        and attention.in_proj_bias is not None
        and attention.in_proj_weight is not None
        and attention.num_heads % 2 == 0
    )


def _with_undefined_rows(output: Tensor, mask: Tensor | None, padding: Tensor | None) -> Tensor:
    """NaN for each position that has nothing to attend to in some head."""
    batch, length, _ = output.shape
    blocked = output.new_zeros((1, 1, 1, length), dtype=torch.bool)
    if mask is not None:
        by_head = mask.unflatten(0, (batch, -1)) if mask.dim() == 3 else mask
        blocked = blocked | (by_head.isneginf() if mask.is_floating_point() else by_head)
    if padding is not None:
        by_key = padding[:, None, None]
        blocked = blocked | (by_key.isneginf() if padding.is_floating_point() else by_key)
    return output.masked_fill(blocked.all(-1).any(1)[..., None], math.nan)


def _attention(
    usual: _Function,
    self: nn.MultiheadAttention,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> Any:
    options = key_padding_mask, need_weights, attn_mask, average_attn_weights, is_causal
    results = usual(self, query, key, value, *options)
    masks = [mask for mask in (attn_mask, key_padding_mask) if mask is not None]
    if (
        masks
        and not need_weights  # or the usual path has the NaNs too
        and query is key
        and key is value
        and _may_be_fast(query, self)
        and _has_fast_form(self)
        and self.bias_k is None
        and not self.add_zero_attn
        and not any(mask.is_floating_point() for mask in masks)
    ):
        return _with_undefined_rows(results[0], attn_mask, key_padding_mask), results[1]
    return results


def _layer(
    usual: _Function,
    self: nn.TransformerEncoderLayer,
    src: Tensor,
    src_mask: Tensor | None = None,
    src_key_padding_mask: Tensor | None = None,
    is_causal: bool = False,
) -> Any:
    output = usual(self, src, src_mask, src_key_padding_mask, is_causal)
    if (
        (src_mask is not None or src_key_padding_mask is not None)
        and _may_be_fast(src, self)
        and _has_fast_form(self.self_attn)
        and self.activation_relu_or_gelu
        and self.norm1.eps == self.norm2.eps
        and not any(part._forward_hooks or part._forward_pre_hooks for part in self.modules())
    ):
        return _with_undefined_rows(output, src_mask, src_key_padding_mask)
    return output


def _encoder(
    usual: _Function,
    self: nn.TransformerEncoder,
    src: Tensor,
    mask: Tensor | None = None,
    src_key_padding_mask: Tensor | None = None,
    is_causal: bool | None = None,
) -> Any:
    """The CPU cuts each sequence off at its length without padding, and fills it up with zeros
    at the end. With `mask_check`, it does so only if no sequence goes on after its padding."""
    padding, checks = src_key_padding_mask, getattr(self, "mask_check", True)
    if not (
        isinstance(padding, Tensor)
        and mask is None
        and getattr(self, "use_nested_tensor", False)
        and _may_be_fast(src, self.layers[0])
        and not (checks and torch.compiler.is_compiling())
        and padding.shape == src.shape[:2]
        and (padding.is_floating_point() or padding.dtype == torch.bool)
    ):
        return usual(self, src, mask, padding, is_causal)
    is_padding = padding != 0
    cut_off = torch.arange(src.shape[1], device=src.device) >= (~is_padding).sum(1, keepdim=True)
    if checks:
        cut_off = cut_off & (cut_off == is_padding).all()
    else:
        padding = cut_off
    padding = padding.masked_fill(cut_off, -math.inf if padding.is_floating_point() else 1)
    output = src.masked_fill(cut_off[..., None], 0)
    for layer in self.layers:
        output = layer(output, src_mask=None, is_causal=False, src_key_padding_mask=padding)
    output = output.masked_fill(cut_off[..., None], 0)
    return output if self.norm is None else self.norm(output)


def _wrap_forward(owner: type[nn.Module], wrapper: _Function) -> None:
    usual = owner.forward
    remember(owner, "forward")

    def forward(*args: Any, **kwargs: Any) -> Any:
        return wrapper(usual, *args, **kwargs)

    # TorchScript takes the source from `__wrapped__`, but the names in it from these globals.
    code = forward.__code__.replace(co_qualname=usual.__qualname__)  # Dynamo caches by the code
    in_scope = types.FunctionType(code, usual.__globals__, closure=forward.__closure__)
    owner.forward = functools.wraps(usual)(in_scope)


def install() -> None:
    _wrap_forward(nn.MultiheadAttention, _attention)
    _wrap_forward(nn.TransformerEncoderLayer, _layer)
    _wrap_forward(nn.TransformerEncoder, _encoder)
