// Max pooling over regular, adaptive and fractional windows, with its gradients and its inverse.
// An index counts the elements of one channel of one image, in row-major order.
#include <algorithm>

#include "hlo/host_kernels.h"
#include "cpu/kernels/pooling.h"
#include "ops/pooling.h"

namespace lazuli::lower {
namespace {

int64_t plane_size(Value images) {
  const int64_t size = product(spatial_sizes(images));
  require(size < INT32_MAX, "indices that fit 32 bits");
  return size;
}

/// The identities of `larger`.
Values smallest(Value x) {
  return {constant(lowest(x.dtype()), x.dtype()), constant(INT32_MAX, DType::s32)};
}

/// Of two elements with their indices. As on the CPU, the first maximum or the last NaN wins.
Values larger(const Values& a, const Values& b) {
  Value second_wins = (b[0] > a[0]) | (eq(b[0], a[0]) & (b[1] < a[1]));
  if (is_floating(a[0].dtype())) {
    second_wins = second_wins | (is_nan(b[0]) & (~is_nan(a[0]) | (b[1] > a[1])));
  }
  return {maximum(a[0], b[0]), select(second_wins, b[1], a[1])};
}

Values window_maxima_on_host(Value images, const Slides& slides) {
  kernels::Pooling plan{images.size(0), images.size(-1)};
  Shape shape = images.shape();
  for (const int64_t axis : spatial_axes(images)) {
    const Slide& slide = slides[axis - 1];
    plan.axes[axis + 2 - slides.size()] = {images.size(axis), slide.positions, slide.size,
                                           slide.stride, slide.padding};
    shape[axis] = slide.positions;
  }
  const Values best = emit_kernel_call("max_pool", hlo::numbers_of(plan), {widen(images)},
                                       {{DType::f32, shape}, {DType::s32, shape}});
  return {cast(best[0], images.dtype()), cast(best[1], DType::s64)};
}

/// The maxima and their indices, as images.
Values window_maxima(Value images, const Slides& slides) {
  const Value plane =
      reshape(iota({plane_size(images)}, 0, DType::s32), shape_of(spatial_sizes(images)));
  if (suits_kernels({images}) && images.size(-1) >= 4 &&
      std::ranges::all_of(slides, [](const Slide& slide) { return slide.dilation == 1; })) {
    return window_maxima_on_host(images, slides);
  }
  Values best{widen(images), broadcast_in_dim(plane, images.shape(), spatial_axes(images))};
  for (const int64_t axis : spatial_axes(images)) {
    best = fold_windows(best, smallest(best[0]), axis, slides[axis - 1], larger);
  }
  return {cast(best[0], images.dtype()), cast(best[1], DType::s64)};
}

/// Images as [N, plane, C], and the indices into that array of `places` [N, ..., C].
struct Places {
  Places(Value images, Value places)
      : planes(reshape(images, {images.dim(0), plane_size(images), images.dim(-1)})) {
    const Shape shape =
        with_dim(with_dim(places.shape(), 0, images.dim(0)), places.rank() - 1, images.dim(-1));
    indices = {iota(shape, 0, DType::s32), broadcast_to(cast(places, DType::s32), shape),
               iota(shape, places.rank() - 1, DType::s32)};
  }

  Value planes;
  Values indices;
};

/// The same for windows anywhere: `members[i]` is [N or 1, positions, window, C or 1], and lists
/// the coordinates along spatial axis `i`.
Values listed_maxima(Value images, const Values& members) {
  const int64_t rank = std::ssize(members);
  Value places = constant(0, DType::s32);
  for (int64_t i = 0; i < rank; ++i) {
    const Ints axes{0, 1 + i, 1 + rank + i, 1 + 2 * rank};
    const Value coordinates = restore_axes(members[i], other_axes(2 * rank + 2, axes));
    places = places * images.size(i + 1) + coordinates;
  }
  const Places at(widen(images), places);
  const Value elements = gather(at.planes, {0, 1, 2}, at.indices);
  const Values best =
      reduce({elements, at.indices[1]}, smallest(elements), range(1 + rank, 1 + 2 * rank), larger);
  return {cast(best[0], images.dtype()), cast(best[1], DType::s64)};
}

/// Zeros like `images`, with `values` added or written at `indices`.
Value scattered(Value images, Value indices, Value values, const Combiner& combine) {
  const Places at(full(images.shape(), 0, values.dtype()), indices);
  return reshape(scatter(at.planes, {0, 1, 2}, at.indices, values, combine), images.shape());
}

Value scattered_gradient(Value images, Value indices, Value grad) {
  require(is_floating(grad.dtype()), "floats");
  if (suits_kernels({images, grad})) {
    const kernels::Unpooling plan{images.size(0), images.size(-1), plane_size(grad),
                                  plane_size(images)};
    const Values operands{widen(grad), cast(indices, DType::s32)};
    return cast(call_kernel("unpool", plan, operands, {images.shape()})[0], grad.dtype());
  }
  const Value sums =
      scattered(images, indices, widen(grad), [](Value a, Value b) { return a + b; });
  return cast(sums, grad.dtype());
}

/// Each element asks the few windows that cover it whether it was their maximum, which is a
/// vectorised loop where a scatter is a scalar one. Each padded axis is cut into cells of one
/// stride, as the elements of a cell meet the same windows.
Value window_maxima_gradient(Value images, Value indices, Value grad, const Slides& slides) {
  constexpr int64_t most_covering_windows = 32;
  const int64_t rank = std::ssize(slides);
  Ints covering;
  for (const Slide& slide : slides) covering.push_back((slide.extent() - 1) / slide.stride + 1);
  if (product(covering) > most_covering_windows || suits_kernels({images, grad})) {
    return scattered_gradient(images, indices, grad);
  }
  require(is_floating(grad.dtype()), "floats");

  Shape cells{images.dim(0)};  // [N, cell, place in the cell, ..., C]
  Shape padded{images.dim(0)};
  Ints cell_axes{0};
  Ints low(rank + 2, 0);
  Ints high(rank + 2, 0);
  Ints start(rank + 2, 0);
  for (int64_t i = 0; i < rank; ++i) {
    const Slide& slide = slides[i];
    const int64_t count = (slide.padding + images.size(i + 1) - 1) / slide.stride + 1;
    cells.insert(cells.end(), {count, slide.stride});
    padded.emplace_back(count * slide.stride);
    cell_axes.push_back(2 * i + 1);
    low[i + 1] = covering[i] - 1;
    high[i + 1] = count - slide.positions;
    start[i + 1] = slide.padding;
  }
  cells.push_back(images.dim(-1));
  padded.push_back(images.dim(-1));
  cell_axes.push_back(2 * rank + 1);

  Value own = constant(0, DType::s32);
  for (int64_t i = 0; i < rank; ++i) {
    own = own * images.size(i + 1) + iota(cells, 2 * i + 1, DType::s32) * slides[i].stride +
          iota(cells, 2 * i + 2, DType::s32) - slides[i].padding;
  }
  const Value winners = pad(cast(indices, DType::s32), 0, low, high);
  const Value grads = pad(widen(grad), 0, low, high);
  const Ints steps(rank + 2, 1);
  Value total;
  for_each_index(covering, [&](const Ints& shift) {
    const auto per_element = [&](Value x) {
      const Value per_cell =
          slice(x, joined(joined({0}, shift), {0}), pick(cells, cell_axes), steps);
      return broadcast_in_dim(per_cell, cells, cell_axes);
    };
    const Value share = select(eq(per_element(winners), own), per_element(grads), 0);
    total = total.defined() ? total + share : share;
  });
  return cast(slice(reshape(total, padded), start, images.shape(), steps), grad.dtype());
}

template <int64_t Rank>
Tensors max_pool(const Tensor& self, const Ints& kernel, const Ints& stride, const Ints& padding,
                 const Ints& dilation, bool ceil_mode) {
  const DType dtype = self.dtype();
  require(is_floating(dtype) || (is_integer(dtype) && (dtype == DType::u8 || !is_unsigned(dtype))),
          "real numbers");
  require(self.rank() == Rank + 2 || memory_format_of(self) == MemoryFormat::contiguous,
          "a batch, if the channels are last");
  const Value images = as_images(self, Rank);
  const Values best =
      window_maxima(images, slides_over(images, kernel, stride, padding, dilation, ceil_mode));
  return {from_images_in_format(best[0], self), from_images_in_format(best[1], self)};
}

template <int64_t Rank>
Tensor max_pool_backward(Value grad, const Tensor& self, const Ints& kernel, const Ints& stride,
                         const Ints& padding, const Ints& dilation, bool ceil_mode, Value indices) {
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
  return in_pooling_format<Rank>(slides ? window_maxima_gradient(images, indices, grad, *slides)
                                        : scattered_gradient(images, indices, grad),
                                 self);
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
      scattered_gradient(images, pooled_like(indices, DType::s64, images, output_size),
                         pooled_like(grad, self.dtype(), images, output_size)),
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
