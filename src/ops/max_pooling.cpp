// Max pooling over regular, adaptive and fractional windows, with its gradients and its inverse.
// An index counts the elements of one channel of one image, in row-major order.
#include <algorithm>

#include "hlo/layers/max_pooling.h"
#include "ops/pooling.h"

namespace lazuli::lower {
namespace {

/// The CPU keeps such a volume's channels last, though it has no memory format.
void require_batch_if_channels_are_last(const Tensor& self, int64_t rank) {
  require(self.rank() != rank + 1 || rank != 3 || self.strides()[0] >= self.strides()[3],
          "a batch, if the channels are last");
}

template <int64_t Rank>
Tensors max_pool(const Tensor& self, const Ints& kernel, const Ints& stride, const Ints& padding,
                 const Ints& dilation, bool ceil_mode) {
  const DType dtype = self.dtype();
  require(is_floating(dtype) || (is_integer(dtype) && (dtype == DType::u8 || !is_unsigned(dtype))),
          "real numbers");
  require(self.rank() == Rank + 2 || memory_format_of(self) == MemoryFormat::contiguous,
          "a batch, if the channels are last");
  require_batch_if_channels_are_last(self, Rank);
  const Value images = as_images(self, Rank);
  const Values best =
      window_maxima(images, slides_over(images, kernel, stride, padding, dilation, ceil_mode));
  return {from_images_in_format(best[0], self), from_images_in_format(best[1], self)};
}

template <int64_t Rank>
Tensor max_pool_backward(Value grad, const Tensor& self, const Ints& kernel, const Ints& stride,
                         const Ints& padding, const Ints& dilation, bool ceil_mode, Value indices) {
  require_batch_if_channels_are_last(self, Rank);
  const Value images = as_images(self, Rank);
  const Slides slides = slides_over(images, kernel, stride, padding, dilation, ceil_mode);
  const Ints sizes = positions_of(slides);
  return from_images_in_format(
      window_maxima_gradient(images, pooled_like(indices, DType::s64, images, sizes),
                             pooled_like(grad, self.dtype(), images, sizes), slides),
      self);
}

template <int64_t Rank>
Tensor max_unpool(const Tensor& self, Value indices, const Ints& output_size) {
  require(is_floating(self.dtype()) && std::ssize(output_size) == Rank, "floats, and each size");
  const Value values = as_images(self, Rank);
  const Value places = pooled_like(indices, DType::s64, values, spatial_sizes(values));
  const Shape sizes = shape_of(per_axis(output_size, Rank, 1));
  const Value zeros =
      full(joined(joined({values.dim(0)}, sizes), {values.dim(-1)}), 0, self.dtype());
  check((places >= 0) & (places < plane_size(zeros)), Raises::runtime_error,
        text("Found an invalid max index: {} (output volumes are of size ", output_size, ')'),
        {places});
  return in_pooling_format<Rank>(scattered(zeros, places, values, {}), self);
}

Tensor max_unpool3d(const Tensor& self, Value indices, const Ints& output_size, const Ints& stride,
                    const Ints& padding) {
  require(stride.size() == 3 && padding.size() == 3 && std::ranges::min(stride) > 0,
          "three strides and paddings");
  return max_unpool<3>(self, indices, output_size);
}

/// The windows, if they tile the images.
std::optional<Slides> tiling(Value images, const Ints& sizes) {
  Slides slides;
  for (const int64_t axis : spatial_axes(images)) {
    const int64_t count = sizes[axis - 1];
    if (images.size(axis) % count != 0) return std::nullopt;
    const int64_t size = images.size(axis) / count;
    slides.push_back({.size = size, .stride = size, .positions = count});
  }
  return slides;
}

/// For `listed_maxima`. Windows that are shorter than the longest repeat their last member.
Value adaptive_members(int64_t length, int64_t count) {
  const Shape shape{1, count, std::min((length + count - 1) / count + 1, length), 1};
  const Value window = iota(shape, 1);
  const Value last = ((window + 1) * length - 1) / count;
  return cast(minimum(window * length / count + iota(shape, 2), last), DType::s32);
}

template <int64_t Rank>
Tensors adaptive_max_pool(const Tensor& self, const Ints& output_size) {
  const Value images = as_images(self, Rank);
  const Ints sizes = adaptive_sizes(images, output_size);
  Values best;
  if (const std::optional<Slides> slides = tiling(images, sizes)) {
    best = window_maxima(images, *slides);
  } else {
    Values members;
    for (int64_t i = 0; i < Rank; ++i) {
      members.push_back(adaptive_members(images.size(i + 1), sizes[i]));
    }
    best = listed_maxima(images, members);
  }
  return {in_pooling_format<Rank>(best[0], self), in_pooling_format<Rank>(best[1], self)};
}

template <int64_t Rank>
Tensor adaptive_max_pool_backward(Value grad, const Tensor& self, Value indices) {
  const Value images = as_images(self, Rank);
  const Ints sizes = spatial_sizes(as_images(grad, Rank));
  grad = pooled_like(grad, self.dtype(), images, sizes);
  indices = pooled_like(indices, DType::s64, images, sizes);
  const std::optional<Slides> slides = tiling(images, sizes);
  return in_pooling_format<Rank>(
      window_maxima_gradient(images, indices, grad, slides.value_or(Slides())), self);
}

// Fractional pooling: windows of one size, at starts that a random number for each channel shifts.

/// For `listed_maxima`. `sample` is [N, C]; the CPU rounds each step to its type.
Value fractional_members(Value sample, int64_t length, int64_t size, int64_t count) {
  const auto rounded = [&](Value x) { return widen(cast(x, sample.dtype())); };
  const DType dtype = compute_type(sample.dtype());
  const Shape shape{sample.dim(0), count, size, sample.dim(1)};
  const Value shift = broadcast_in_dim(widen(sample), shape, {0, 3});
  const Value step = rounded(rounded(constant(length - size, dtype)) /
                             rounded(constant(std::max<int64_t>(count - 1, 1), dtype)));
  const auto scaled = [&](Value x) { return cast(rounded(x * step), DType::s32); };
  const Value start = scaled(rounded(iota(shape, 1, dtype) + shift)) - scaled(shift);
  return select(eq(iota(shape, 1, DType::s32), count - 1), length - size, start) +
         iota(shape, 2, DType::s32);
}

template <int64_t Rank>
Values fractional_max_pool(Value self, const Ints& kernel, const Ints& output_size, Value samples) {
  const Value images = as_images(self, Rank);
  const Ints counts = adaptive_sizes(images, output_size);
  const Ints sizes = adaptive_sizes(images, kernel);
  require(samples.type() == Type{self.dtype(), {images.dim(0), images.dim(-1), Rank}},
          "a sample for each channel and axis");
  Values members;
  for (int64_t i = 0; i < Rank; ++i) {
    const int64_t length = images.size(i + 1);
    require(counts[i] + sizes[i] - 1 + (Rank == 3 ? 1 : 0) <= length, "windows that fit");
    // In two dimensions the width's sample comes first.
    const Value sample = take(samples, 2, Rank == 2 ? 1 - i : i);
    members.push_back(fractional_members(sample, length, sizes[i], counts[i]));
  }
  const Values best = listed_maxima(images, members);
  return {from_images(best[0], self), from_images(best[1], self)};
}

template <int64_t Rank>
Value fractional_max_pool_backward(Value grad, Value self, Ignored /*kernel*/,
                                   const Ints& output_size, Value indices) {
  const Value images = as_images(self, Rank);
  return from_images(
      window_maxima_gradient(images, pooled_like(indices, DType::s64, images, output_size),
                             pooled_like(grad, self.dtype(), images, output_size), {}),
      self);
}

template <int64_t Rank>
std::vector<Lowering> pooling_of_rank() {
  return {
      {name_in_rank<Rank>("max_pool", "_with_indices"), max_pool<Rank>},
      {name_in_rank<Rank>("max_pool", "_with_indices_backward"), max_pool_backward<Rank>},
      {name_in_rank<Rank>("adaptive_max_pool"), adaptive_max_pool<Rank>},
      {name_in_rank<Rank>("adaptive_max_pool", "_backward"), adaptive_max_pool_backward<Rank>},
      {name_in_rank<Rank>("fractional_max_pool"), fractional_max_pool<Rank>},
      {name_in_rank<Rank>("fractional_max_pool", "_backward"), fractional_max_pool_backward<Rank>},
  };
}

const Register registered(joined(joined(pooling_of_rank<2>(), pooling_of_rank<3>()),
                                 {{"max_unpool2d", max_unpool<2>},
                                  {"max_unpool3d", max_unpool3d}}));

}  // namespace
}  // namespace lazuli::lower
