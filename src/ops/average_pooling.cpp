// Average pooling over regular and adaptive windows, and its gradients.
#include "ops/pooling.h"
#include "ops/resampling.h"

namespace lazuli::lower {
namespace {

Value window_sums(Value x, int64_t axis, const Slide& slide) {
  return fold_windows({x}, {constant(0, x.dtype())}, axis, slide,
                      [](const Values& a, const Values& b) { return Values{a[0] + b[0]}; })[0];
}

/// What each window's sum is divided by.
Value divisors(Value images, const Slides& slides, bool count_padding,
               std::optional<int64_t> divisor) {
  const DType dtype = compute_type(images.dtype());
  require(divisor != 0, "a divisor that is not 0");
  Value counts = constant(divisor.value_or(1), dtype);
  if (divisor) return counts;
  for (const int64_t axis : spatial_axes(images)) {
    const Slide& slide = slides[axis - 1];
    const int64_t margin = count_padding ? slide.padding : 0;
    const int64_t length = images.size(axis);
    if (margin == slide.padding && slide.overhang(length) <= margin) {
      counts = counts * slide.size;
      continue;
    }
    const Value start = iota({slide.positions}, 0) * slide.stride - slide.padding;
    const Value inside = minimum(start + slide.size, length + margin) - maximum(start, -margin);
    counts = counts * along(cast(inside, dtype), axis, images.rank());
  }
  return counts;
}

Slides averaging_slides(Value images, const Ints& kernel, const Ints& stride, const Ints& padding,
                        bool ceil_mode) {
  const DType dtype = images.dtype();
  require(is_floating(dtype) || dtype == DType::s64, "floats or int64");
  const Slides slides = slides_over(images, kernel, stride, padding, {1}, ceil_mode);
  if (slides.size() < 3) return slides;
  require(!is_16_bit_float(dtype), "a type that avg_pool3d takes");
  for (const int64_t axis : spatial_axes(images)) {
    require(slides[axis - 1].size <= images.size(axis), "a window no larger than the input");
  }
  return slides;
}

template <int64_t Rank>
Tensor avg_pool(const Tensor& self, const Ints& kernel, const Ints& stride, const Ints& padding,
                bool ceil_mode, bool count_padding, std::optional<int64_t> divisor) {
  const Value images = as_images(self, Rank);
  const Slides slides = averaging_slides(images, kernel, stride, padding, ceil_mode);
  Value sums = widen(images);
  for (const int64_t axis : spatial_axes(images)) sums = window_sums(sums, axis, slides[axis - 1]);
  const Value means = sums / divisors(images, slides, count_padding, divisor);
  return in_pooling_format<Rank>(cast(means, self.dtype()), self);
}

template <int64_t Rank>
Tensor avg_pool_backward(Value grad, const Tensor& self, const Ints& kernel, const Ints& stride,
                         const Ints& padding, bool ceil_mode, bool count_padding,
                         std::optional<int64_t> divisor) {
  const Value images = as_images(self, Rank);
  const Slides slides = averaging_slides(images, kernel, stride, padding, ceil_mode);
  Value shares = widen(pooled_like(grad, self.dtype(), images, positions_of(slides))) /
                 divisors(images, slides, count_padding, divisor);
  for (const int64_t axis : spatial_axes(images)) {
    const Slide& slide = slides[axis - 1];
    const int64_t length = images.size(axis);
    if (slide.size == slide.stride) {
      shares = pad_axis(repeat_each(shares, axis, slide.size), 0, axis, -slide.padding,
                        -slide.overhang(length));
    } else {
      shares = window_sums(
          pad_axis(shares, 0, axis, 0, 0, slide.stride - 1), axis,
          {.size = slide.size, .padding = slide.size - 1 - slide.padding, .positions = length});
    }
  }
  return in_pooling_format<Rank>(cast(shares, self.dtype()), self);
}

Resampling adaptive_means(int64_t length, int64_t count) {
  Resampling windows(count);
  for (int64_t i = 0; i < count; ++i) {
    const Ints members = range(i * length / count, ((i + 1) * length + count - 1) / count);
    for (const int64_t member : members) {
      windows[i].push_back({member, 1 / static_cast<double>(members.size())});
    }
  }
  return windows;
}

template <int64_t Rank>
Tensor adaptive_avg_pool(const Tensor& self, const Ints& output_size) {
  Value x = widen(as_images(self, Rank));
  const Ints sizes = adaptive_sizes(x, output_size);
  for (const int64_t axis : spatial_axes(x)) {
    x = resample(x, axis, adaptive_means(x.size(axis), sizes[axis - 1]));
  }
  return in_pooling_format<Rank>(cast(x, self.dtype()), self);
}

template <int64_t Rank>
Tensor adaptive_avg_pool_backward(Value grad, const Tensor& self) {
  const Value images = as_images(self, Rank);
  const Ints sizes = adaptive_sizes(images, spatial_sizes(as_images(grad, Rank)));
  Value x = widen(pooled_like(grad, self.dtype(), images, sizes));
  for (const int64_t axis : spatial_axes(x)) {
    const int64_t length = images.size(axis);
    x = resample(x, axis, adjoint(adaptive_means(length, sizes[axis - 1]), length));
  }
  return in_pooling_format<Rank>(cast(x, self.dtype()), self);
}

template <int64_t Rank>
std::vector<Lowering> pooling_of_rank() {
  return {
      {name_in_rank<Rank>("avg_pool"), avg_pool<Rank>},
      {name_in_rank<Rank>("avg_pool", "_backward"), avg_pool_backward<Rank>},
      {name_in_rank<Rank>("_adaptive_avg_pool"), adaptive_avg_pool<Rank>},
      {name_in_rank<Rank>("_adaptive_avg_pool", "_backward"), adaptive_avg_pool_backward<Rank>},
  };
}

const Register registered(joined(pooling_of_rank<2>(), pooling_of_rank<3>()));

}  // namespace
}  // namespace lazuli::lower
