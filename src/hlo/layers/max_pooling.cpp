#include "hlo/layers/max_pooling.h"
#include "hlo/composite.h"

namespace lazuli::hlo {
namespace {

/// The identities of `larger`.
Values smallest(Value x) {
  return {constant(lowest(x.dtype()), x.dtype()), constant(INT32_MAX, DType::s32)};
}

/// Of two elements with their indices.
Values larger(const Values& a, const Values& b) {
  Value second_wins = (b[0] > a[0]) | (eq(b[0], a[0]) & (b[1] < a[1]));
  if (is_floating(a[0].dtype())) {
    second_wins = second_wins | (is_nan(b[0]) & (~is_nan(a[0]) | (b[1] > a[1])));
  }
  return {maximum(a[0], b[0]), select(second_wins, b[1], a[1])};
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

/// Each element asks the few windows that cover it whether it was their maximum, so that no two
/// writes meet as they would in a scatter. Each padded axis is cut into cells of one
/// stride, as the elements of a cell meet the same windows.
Value gradient_by_windows(const Shape& images, Value indices, Value grad, const Slides& slides,
                          const Ints& covering) {
  const int64_t rank = std::ssize(slides);
  Shape cells{images[0]};  // [N, cell, place in the cell, ..., C]
  Shape padded{images[0]};
  Ints cell_axes{0};
  Ints low(rank + 2, 0);
  Ints high(rank + 2, 0);
  Ints start(rank + 2, 0);
  for (int64_t i = 0; i < rank; ++i) {
    const Slide& slide = slides[i];
    const int64_t count = (slide.padding + images[i + 1].fixed() - 1) / slide.stride + 1;
    cells.insert(cells.end(), {count, slide.stride});
    padded.emplace_back(count * slide.stride);
    cell_axes.push_back(2 * i + 1);
    low[i + 1] = covering[i] - 1;
    high[i + 1] = count - slide.positions;
    start[i + 1] = slide.padding;
  }
  cells.push_back(images.back());
  padded.push_back(images.back());
  cell_axes.push_back(2 * rank + 1);

  Value own = constant(0, DType::s32);
  for (int64_t i = 0; i < rank; ++i) {
    own = own * images[i + 1].fixed() + iota(cells, 2 * i + 1, DType::s32) * slides[i].stride +
          iota(cells, 2 * i + 2, DType::s32) - slides[i].padding;
  }
  const Value winners = pad(indices, 0, low, high);
  const Value grads = pad(grad, 0, low, high);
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
  return slice(reshape(total, padded), start, images, steps);
}

}  // namespace

int64_t plane_size(Value images) {
  const int64_t size = product(spatial_sizes(images));
  require(size < INT32_MAX, "indices that fit 32 bits");
  return size;
}

Values window_maxima(Value images, const Slides& slides) {
  plane_size(images);
  Shape shape = images.shape();
  for (const int64_t axis : spatial_axes(images)) shape[axis] = slides[axis - 1].positions;
  const Value wide = widened(images);
  const Values best =
      composite(MaxPool{slides}, {wide}, {{wide.dtype(), shape}, {DType::s32, shape}});
  return {cast(best[0], images.dtype()), cast(best[1], DType::s64)};
}

Values MaxPool::expand(const Values& operands) const {
  const Value images = operands[0];
  const Value plane =
      reshape(iota({plane_size(images)}, 0, DType::s32), shape_of(spatial_sizes(images)));
  Values best{images, broadcast_in_dim(plane, images.shape(), spatial_axes(images))};
  for (const int64_t axis : spatial_axes(images))
    best = fold_windows(best, smallest(images), axis, slides[axis - 1], larger);
  return best;
}

Values listed_maxima(Value images, const Values& members) {
  const int64_t rank = std::ssize(members);
  Value places = constant(0, DType::s32);
  for (int64_t i = 0; i < rank; ++i) {
    const Ints axes{0, 1 + i, 1 + rank + i, 1 + 2 * rank};
    const Value coordinates = restore_axes(members[i], other_axes(2 * rank + 2, axes));
    places = places * images.size(i + 1) + coordinates;
  }
  const Places at(widened(images), places);
  const Value elements = gather(at.planes, {0, 1, 2}, at.indices);
  const Values best =
      reduce({elements, at.indices[1]}, smallest(elements), range(1 + rank, 1 + 2 * rank), larger);
  return {cast(best[0], images.dtype()), cast(best[1], DType::s64)};
}

Value scattered(Value images, Value indices, Value values, const Combiner& combine) {
  const Places at(full(images.shape(), 0, values.dtype()), indices);
  return reshape(scatter(at.planes, {0, 1, 2}, at.indices, values, combine), images.shape());
}

Value window_maxima_gradient(Value images, Value indices, Value grad, const Slides& slides) {
  require(is_floating(grad.dtype()), "floats");
  plane_size(images);
  const Value wide = widened(grad);
  return cast(composite(MaxPoolGradient{images.shape(), slides}, {wide, cast(indices, DType::s32)},
                        {{wide.dtype(), images.shape()}})[0],
              grad.dtype());
}

Values MaxPoolGradient::expand(const Values& operands) const {
  constexpr int64_t most_covering_windows = 32;
  const Value grad = operands[0];
  Ints covering;
  for (const Slide& slide : slides) covering.push_back((slide.extent() - 1) / slide.stride + 1);
  if (!slides.empty() && product(covering) <= most_covering_windows)
    return {gradient_by_windows(images, operands[1], grad, slides, covering)};
  return {scattered(full(images, 0, grad.dtype()), operands[1], grad,
                    [](Value a, Value b) { return a + b; })};
}

}  // namespace lazuli::hlo
