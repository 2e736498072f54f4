"""Convolution, pooling, padding and resampling, in the corners that OpInfo's samples leave out."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F

from tests.support import same_as_cpu


def laid_out(x, channels_last):
    return x.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else x


def long_strides(x):
    return torch.tensor([step for step, size in zip(x.stride(), x.shape, strict=True) if size > 1])


def with_gradients(function, inputs, device):
    """The results with their strides, and the gradients of the first for a random cotangent."""
    leaves = [x.to(device, copy=True).requires_grad_() for x in inputs]
    results = function(*leaves)
    results = results if isinstance(results, tuple) else (results,)
    cotangent = torch.randn(results[0].shape, dtype=results[0].dtype).to(device)
    return results, long_strides(results[0]), torch.autograd.grad(results[0], leaves, cotangent)


def check(functions, *inputs):
    same_as_cpu(
        lambda device: [with_gradients(function, inputs, device) for function in functions],
        rtol=1e-4,
        atol=1e-4,
    )


both_formats = pytest.mark.parametrize("channels_last", [False, True])


@both_formats
@pytest.mark.parametrize(("groups", "outputs"), [(1, 3), (2, 6), (4, 4), (4, 8)])
def test_convolution(groups, outputs, channels_last):
    check(
        [
            partial(F.conv2d, padding=1, groups=groups),
            partial(F.conv2d, stride=(2, 3), padding=(3, 0), dilation=(2, 1), groups=groups),
        ],
        laid_out(torch.randn(2, 4, 8, 9), channels_last),
        torch.randn(outputs, 4 // groups, 3, 2),
        torch.randn(outputs),
    )


@pytest.mark.parametrize(("groups", "per_group"), [(1, 3), (2, 1), (4, 1), (4, 2)])
def test_transposed_convolution(groups, per_group):
    transposed = partial(F.conv_transpose2d, groups=groups)
    check(
        [
            partial(transposed, stride=(2, 3), padding=(3, 0), output_padding=(1, 2)),
            partial(transposed, dilation=3, output_padding=2),
        ],
        torch.randn(2, 4, 5, 4),
        torch.randn(4, per_group, 3, 2),
    )


@both_formats
def test_max_pooling_breaks_ties_as_the_cpu_does(channels_last):
    x = torch.randint(3, (2, 5, 12, 13)).float()
    x[0, 0] = -torch.inf
    x[1][torch.rand(5, 12, 13) < 0.1] = torch.nan
    pool = partial(F.max_pool2d, return_indices=True)
    adaptive = partial(F.adaptive_max_pool2d, return_indices=True)
    check(
        [
            partial(pool, kernel_size=3, stride=2, padding=1),
            partial(pool, kernel_size=2, stride=3, ceil_mode=True),
            partial(pool, kernel_size=(2, 3), stride=(1, 2), padding=1, dilation=2),
            partial(pool, kernel_size=9, stride=1, padding=4),
            partial(pool, kernel_size=(10, 11)),
            partial(adaptive, output_size=(4, 1)),
            partial(adaptive, output_size=(5, 15)),
        ],
        laid_out(x, channels_last),
    )


@both_formats
def test_average_pooling(channels_last):
    check(
        [
            partial(F.avg_pool2d, kernel_size=2, ceil_mode=True),
            partial(F.avg_pool2d, kernel_size=3, stride=2, padding=1, count_include_pad=False),
            partial(F.avg_pool2d, kernel_size=(9, 2), stride=(2, 4), padding=1, ceil_mode=True),
            partial(F.avg_pool2d, kernel_size=4, padding=2, divisor_override=3),
            partial(F.adaptive_avg_pool2d, output_size=(1, 5)),
            partial(F.adaptive_avg_pool2d, output_size=(4, 30)),
        ],
        laid_out(torch.randn(2, 5, 12, 13), channels_last),
    )


@both_formats
def test_edge_padding_that_also_crops(channels_last):
    check(
        [
            partial(F.pad, pad=amounts, mode=mode)
            for mode in ("reflect", "replicate")
            for amounts in [(2, 3, 1, 0), (-2, 4, 3, -1)]
        ],
        laid_out(torch.randn(2, 3, 4, 5), channels_last),
    )


@both_formats
@pytest.mark.parametrize(
    "mode", ["nearest", "nearest-exact", "bilinear", "bicubic", "bilinear-aa", "bicubic-aa"]
)
def test_resizing(mode, channels_last):
    resize = partial(F.interpolate, mode=mode.removesuffix("-aa"), antialias=mode.endswith("-aa"))
    check(
        [partial(resize, scale_factor=factors) for factors in [(2, 0.1), (2.1, 1.01), (0.7, 3.3)]],
        laid_out(torch.randn(1, 4, 7, 45), channels_last),
    )


def test_resampling_keeps_nan_local():
    x = torch.randn(1, 2, 9, 9)
    x[0, 0, 0, 0] = torch.nan
    check(
        [
            partial(F.interpolate, size=(4, 20), mode="bilinear"),
            partial(F.interpolate, size=(4, 5), mode="bilinear", antialias=True),
            partial(F.adaptive_avg_pool2d, output_size=(4, 5)),
        ],
        x,
    )


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_sampling_far_outside_the_image(mode):
    check(
        [
            partial(
                F.grid_sample, mode=mode, padding_mode=outside, align_corners=outside == "zeros"
            )
            for outside in ("zeros", "border", "reflection")
        ],
        torch.randn(2, 3, 4, 5),
        torch.randn(2, 6, 7, 2) * 3,
    )


def test_patches():
    def there_and_back(x, **window):
        return F.fold(F.unfold(x, **window).sin(), x.shape[2:], **window)

    check(
        [
            partial(there_and_back, kernel_size=(2, 3), stride=(2, 3), padding=(0, 1)),
            partial(there_and_back, kernel_size=3, stride=(1, 2), dilation=(2, 1), padding=2),
        ],
        torch.randn(2, 3, 7, 8),
    )


def test_unpooling_refuses_an_index_outside():
    x = torch.ones(1, 1, 1, 1, device="xla")
    with pytest.raises(RuntimeError, match="invalid max index: 4"):
        F.max_unpool2d(x, torch.full_like(x, 4, dtype=torch.long), 2).cpu()


def test_pooling_one_volume_keeps_its_channels_last():
    x = torch.randn(4, 4, 4, 3).permute(3, 0, 1, 2)
    pooled = F.max_pool3d(x.to("xla"), 2)
    assert pooled.stride() == F.max_pool3d(x, 2).stride()
    assert torch.equal(pooled.cpu(), F.max_pool3d(x, 2))
