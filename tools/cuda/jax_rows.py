"""The work of rows.py, as JAX lowers it for CUDA. Its indices are 32 bits wide."""

import functools
import os
from collections.abc import Callable
from typing import Any
from unittest import mock

os.environ["JAX_PLATFORMS"] = "cpu"

import jax
from jax import lax
from jax import numpy as jnp
from jax._src.cudnn import fused_attention_stablehlo

Function = Callable[..., Any]


def _lowered(function: Function, *given: Any, donated: tuple[int, ...] = ()) -> str:
    traced = jax.jit(function, donate_argnums=donated).trace(*given)
    return str(traced.lower(lowering_platforms=("cuda",)).as_text())


def _given(*shape: int, dtype: Any = jnp.bfloat16) -> Any:
    return jax.ShapeDtypeStruct(shape, dtype)


def _with_gradients(function: Function, grad: Any, *leaves: Any) -> str:
    def both(grad: Any, *leaves: Any) -> Any:
        result, pull_back = jax.vjp(function, *leaves)
        return result, pull_back(grad)

    return _lowered(both, grad, *leaves)


def _convolve(x: Any, weight: Any, stride: int = 1, groups: int = 1) -> Any:
    margin = weight.shape[-1] // 2
    return lax.conv_general_dilated(
        x, weight, (stride, stride), [(margin, margin)] * 2, feature_group_count=groups
    )


def _standardized(x: Any, axes: Any) -> tuple[Any, Any, Any]:
    """With both moments from one pass, as is usual in JAX."""
    wide = x.astype(jnp.float32)
    mean, square = (each.mean(axes, keepdims=True) for each in (wide, wide * wide))
    variance = jnp.maximum(square - mean * mean, 0)
    return (wide - mean) * lax.rsqrt(variance + 1e-5), mean, variance


def attention() -> str:
    attend = functools.partial(jax.nn.dot_product_attention, is_causal=True, implementation="cudnn")
    # It would ask the library, which is not installed.
    with mock.patch.object(fused_attention_stablehlo, "check_cudnn_version", return_value=91200):
        return _with_gradients(attend, *[_given(8, 1024, 12, 64)] * 4)


def resnet_block() -> str:
    def forward(x: Any, layers: Any) -> Any:
        moments = []

        def layer(x: Any, number: int, stride: int) -> Any:
            weight, scale, shift = layers[number]
            y, mean, variance = _standardized(_convolve(x, weight, stride), (0, 2, 3))
            moments.extend([mean.ravel(), variance.ravel()])
            return (y * scale[:, None, None] + shift[:, None, None]).astype(x.dtype)

        return jax.nn.relu(layer(jax.nn.relu(layer(x, 0, 2)), 1, 1) + layer(x, 2, 2)), moments

    def step(running: Any, grad: Any, x: Any, layers: Any) -> Any:
        y, pull_back, moments = jax.vjp(forward, x, layers, has_aux=True)
        pairs = zip(running, moments, strict=True)
        return y, pull_back(grad), [(0.9 * old + 0.1 * new).astype(old.dtype) for old, new in pairs]

    row = _given(128)
    layers = [
        (_given(128, inputs, size, size), row, row) for inputs, size in ((64, 3), (128, 3), (64, 1))
    ]
    return _lowered(
        step, [row] * 6, _given(32, 128, 28, 28), _given(32, 64, 56, 56), layers, donated=(0,)
    )


def depthwise() -> str:
    images = _given(32, 96, 56, 56)
    return _with_gradients(
        functools.partial(_convolve, groups=96), images, images, _given(96, 1, 7, 7)
    )


def _on_line(function: Function) -> Callable[[], str]:
    return lambda: _lowered(function, _given(1 << 20, dtype=jnp.float32))


def mlp_step() -> str:
    def loss_of(weights: Any, x: Any) -> Any:
        scale, shift, up, up_bias, down, down_bias = weights
        y = (_standardized(x, -1)[0] * scale + shift).astype(x.dtype)
        y = jax.nn.gelu(y @ up.T + up_bias, approximate=False) @ down.T + down_bias
        return jnp.square((x + y).astype(jnp.float32)).mean()

    def step(weights: Any, means: Any, squares: Any, count: Any, x: Any) -> Any:
        loss, grads = jax.value_and_grad(loss_of)(weights, x)
        first, second = ((1 - decay ** (count + 1)).astype(x.dtype) for decay in (0.9, 0.999))
        means = jax.tree.map(lambda old, grad: 0.9 * old + 0.1 * grad, means, grads)
        squares = jax.tree.map(lambda old, grad: 0.999 * old + 0.001 * grad * grad, squares, grads)

        def update(weight: Any, mean: Any, square: Any) -> Any:
            return weight - 1e-3 * (
                mean / first / (jnp.sqrt(square / second) + 1e-8) + 0.01 * weight
            )

        return jax.tree.map(update, weights, means, squares), means, squares, count + 1, loss

    shapes = (768,), (768,), (3072, 768), (3072,), (768, 3072), (768,)
    state = [[_given(*shape) for shape in shapes]] * 3
    return _lowered(
        step, *state, _given(dtype=jnp.float32), _given(8, 1024, 768), donated=(0, 1, 2, 3)
    )


ROWS: dict[str, Callable[[], str]] = {
    "Causal attention": attention,
    "ResNet block": resnet_block,
    "Depthwise convolution": depthwise,
    "Sort": _on_line(lambda x: lax.sort_key_val(x, jnp.arange(len(x)))),
    "Top 100": _on_line(lambda x: lax.top_k(x, 100)),
    "Top 8": _on_line(lambda x: lax.top_k(x, 8)),
    "Cumsum": _on_line(jnp.cumsum),
    "MLP with AdamW": mlp_step,
    "int8 product": lambda: _lowered(
        functools.partial(jnp.matmul, preferred_element_type=jnp.int32),
        *[_given(1024, 1024, dtype=jnp.int8)] * 2,
    ),
}
