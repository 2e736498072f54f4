// Joining, turning, padding and shuffling.
#include <algorithm>

#include "ops/indices.h"

namespace lazuli::lower {
namespace {

/// The memory format that all share, if they do.
MemoryFormat common_format(const Tensors& parts) {
  const MemoryFormat format = memory_format_of(parts[0]);
  const auto has_it = [&](const Tensor& part) { return memory_format_of(part) == format; };
  return std::ranges::all_of(parts, has_it) ? format : MemoryFormat::contiguous;
}

Tensor cat(const Tensors& tensors, int64_t dim) {
  const DType dtype = result_type({tensors.begin(), tensors.end()});
  Values parts;
  for (const Tensor& tensor : tensors) {
    // An empty vector may stand among tensors of any shape.
    if (tensor.shape() != Shape{0}) parts.push_back(cast(tensor, dtype));
  }
  if (parts.empty()) return full({0}, 0, dtype);
  return in_format(concat(parts, wrap_axis(dim, parts[0].rank())), common_format(tensors));
}

Tensor stack_tensors(Tensors tensors, int64_t dim) {
  require(!tensors.empty(), "something to stack");
  const Shape shape = tensors[0].shape();
  const int64_t axis = wrap_axis(dim, std::ssize(shape) + 1);
  for (const Tensor& tensor : tensors) require(tensor.shape() == shape, "tensors of one shape");
  if (axis == std::ssize(shape)) {
    for (Tensor& tensor : tensors)
      tensor = {unsqueeze(tensor, axis), joined(tensor.strides(), {1})};
    return cat(tensors, axis);
  }
  // PyTorch concatenates and then splits the axis, which keeps a channels-last order.
  const DType dtype = result_type({tensors.begin(), tensors.end()});
  Values parts;
  for (const Tensor& tensor : tensors) parts.push_back(cast(tensor, dtype));
  if (common_format(tensors) == MemoryFormat::contiguous) return stack(parts, axis);
  Ints order;
  for (const int64_t each : joined(joined({0}, range(2, std::ssize(shape))), {1})) {
    if (each <= axis) order.push_back(each);
    if (each >= axis) order.push_back(each + 1);
  }
  return in_order(stack(parts, axis), order);
}

Value narrow_copy(Value self, int64_t dim, int64_t start, int64_t length) {
  const int64_t axis = wrap_axis(dim, self.rank());
  const int64_t size = self.size(axis);
  const int64_t first = start < 0 ? start + size : start;
  require(first >= 0 && length >= 0 && length <= size - first, "a slice inside");
  return narrow(self, axis, first, length);
}

Tensor flip(const Tensor& self, const Ints& dims) {
  return preserving(reverse(self, dims.empty() ? dims : reduction_axes(dims, self.rank())), self);
}

Value rotate(Value x, int64_t axis, int64_t shift) {
  const int64_t size = x.size(axis);
  const int64_t moved = (shift % size + size) % size;
  if (moved == 0) return x;
  return concat({narrow(x, axis, size - moved, moved), narrow(x, axis, 0, size - moved)}, axis);
}

Tensor roll(const Tensor& self, const Ints& shifts, const Ints& dims) {
  require(shifts.size() == std::max<size_t>(dims.size(), 1), "a shift for each dim");
  if (self.empty()) return dims.empty() ? Tensor(Value(self)) : preserving(self, self);
  if (dims.empty()) return reshape(rotate(flatten(self), 0, shifts[0]), self.shape());
  Value x = self;
  for (size_t i = 0; i < dims.size(); ++i) x = rotate(x, wrap_axis(dims[i], x.rank()), shifts[i]);
  return in_format_of(x, self);
}

Value repeat(Value self, const Shape& repeats) {
  require(std::ssize(repeats) >= self.rank(), "a count for each dim");
  const Shape tile = joined(Shape(std::ssize(repeats) - self.rank(), 1), self.shape());
  Shape spread;
  Shape result;
  Ints places;
  for (size_t i = 0; i < tile.size(); ++i) {
    if (repeats[i] != 1) spread.push_back(repeats[i]);
    places.push_back(std::ssize(spread));
    spread.push_back(tile[i]);
    result.push_back(repeats[i] * tile[i]);
  }
  return reshape(broadcast_in_dim(reshape(self, tile), spread, places), result);
}

template <bool upper>
Value triangle(Value self, Value diagonal) {
  require(self.rank() >= 2, "matrices");
  require_ordinary(self.dtype());
  const Shape matrix{self.dim(-2), self.dim(-1)};
  const Value offset = iota(matrix, 1) - iota(matrix, 0);
  const Value edge = cast(diagonal, DType::s64);
  return select(upper ? offset >= edge : offset <= edge, self, 0);
}

Tensor constant_pad(const Tensor& self, const Ints& amounts, Value filler) {
  const int64_t padded = std::ssize(amounts) / 2;
  require(amounts.size() % 2 == 0 && padded <= self.rank(), "two amounts for some last dims");
  Ints low(self.rank(), 0);
  Ints high(self.rank(), 0);
  for (int64_t i = 0; i < padded; ++i) {
    const int64_t axis = self.rank() - 1 - i;
    low[axis] = amounts[2 * i];
    high[axis] = amounts[2 * i + 1];
    const int64_t cropped = -std::min<int64_t>(low[axis], 0) - std::min<int64_t>(high[axis], 0);
    require(cropped <= self.dim(axis).least() || cropped <= self.size(axis),
            "no more cropped than there is");
  }
  if (std::ranges::all_of(amounts, [](int64_t amount) { return amount <= 0; })) {
    const Value cropped = pad(self, 0, low, high);
    return preserving(cropped, {cropped, self.strides()});
  }
  return in_format_of(pad(self, checked_cast(filler, self.dtype()), low, high), self);
}

/// Splits the last three axes of `x` into `parts`, reorders those, and merges them into `merged`.
Tensor regroup(const Tensor& x, const Shape& parts, Ints order, const Shape& merged) {
  require_ordinary(x.dtype());
  const Ints batch = range(x.rank() - 3);
  const Shape outer = pick(x.shape(), batch);
  for (int64_t& axis : order) axis += std::ssize(batch);
  const Value moved = transpose(reshape(x, joined(outer, parts)), joined(batch, order));
  return in_format_of(reshape(moved, joined(outer, merged)), x);
}

Tensor pixel_shuffle(const Tensor& self, int64_t factor) {
  require(factor > 0 && factor < 1 << 30 && self.size(-3) % (factor * factor) == 0, "whole blocks");
  const int64_t channels = self.size(-3) / (factor * factor);
  return regroup(self, {channels, factor, factor, self.dim(-2), self.dim(-1)}, {0, 3, 1, 4, 2},
                 {channels, self.dim(-2) * factor, self.dim(-1) * factor});
}

Tensor pixel_unshuffle(const Tensor& self, int64_t factor) {
  require(factor > 0 && self.size(-2) % factor == 0 && self.size(-1) % factor == 0, "whole blocks");
  const int64_t height = self.size(-2) / factor;
  const int64_t width = self.size(-1) / factor;
  return regroup(self, {self.dim(-3), height, factor, width, factor}, {0, 2, 4, 1, 3},
                 {self.dim(-3) * factor * factor, height, width});
}

Tensor channel_shuffle(const Tensor& self, int64_t groups) {
  require(self.rank() > 2 && groups > 0 && self.size(1) % groups == 0, "channels in whole groups");
  require_ordinary(self.dtype());
  const Shape grouped = joined({self.dim(0), groups, self.size(1) / groups},
                               pick(self.shape(), range(2, self.rank())));
  return in_format_of(reshape(swap_axes(reshape(self, grouped), 1, 2), self.shape()), self);
}

/// Adds up the windows that `unfold` made, where they came from.
Value unfold_backward(Value grad, const Shape& shape, int64_t dim, int64_t size, int64_t step) {
  require(step > 0, "a positive step");
  require_ordinary(grad.dtype());
  if (shape.empty()) return size == 0 ? constant(0, grad.dtype()) : reshape(grad, {});
  const int64_t axis = wrap_axis(dim, std::ssize(shape));
  require(grad.rank() == std::ssize(shape) + 1, "one more dim than the input");
  const Shape windows{grad.dim(axis), size};
  const Value places = iota(windows, 0) * step + iota(windows, 1);
  const Ints leading{axis, grad.rank() - 1};
  const Value rows = transpose(widen(grad), joined(leading, other_axes(grad.rank(), leading)));
  return cast(scatter(full(shape, 0, rows.dtype()), {axis}, {places}, rows, accumulate),
              grad.dtype());
}

const Register registered{
    {"cat", cat},
    {"stack", stack_tensors},
    {"narrow_copy", narrow_copy},
    {"flip", flip},
    {"roll", roll},
    {"repeat", repeat},
    {"tril", triangle<false>},
    {"triu", triangle<true>},
    {"constant_pad_nd", constant_pad},
    {"pixel_shuffle", pixel_shuffle},
    {"pixel_unshuffle", pixel_unshuffle},
    {"channel_shuffle", channel_shuffle},
    {"unfold_backward", unfold_backward},
};

}  // namespace
}  // namespace lazuli::lower
