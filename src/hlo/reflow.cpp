// Changing the sizes of padded arrays. Reshaping [3, n, 8] to [3 * n, 8] has to move rows, as the
// padding of each axis lies at its end.
#include <algorithm>
#include <numeric>
#include <ranges>

#include "hlo/padded.h"

namespace lazuli::hlo {
namespace {

Value add_relabel(Value x, const Shape& shape, Value origin) {
  if (bounds(x.shape()) != bounds(shape)) bug("a relabel changed an array's bounds");
  if (x.instruction().opcode == opcode::relabel) x = x.instruction().operands[0];
  if (x.shape() == shape && !origin.defined()) return x;
  return emit({.opcode = opcode::relabel,
               .operands = {x},
               .types = {{x.dtype(), shape}},
               .origin = origin})[0];
}

/// A shape with its axes merged wherever that moves nothing: [3, n, 2, 4] is [3, 8 * n]. Shapes
/// with the same runs have their elements in the same places.
struct Runs {
  explicit Runs(const Shape& shape) {
    for (const Dim& size : shape) {
      if (size == 1) continue;
      if (sizes.empty() || size.is_open()) {
        sizes.push_back(size);
        row = size.is_open() ? 1 : size.fixed();
      } else {
        sizes.back() = sizes.back() * size;
        row *= size.fixed();
      }
    }
    if (sizes.empty()) sizes.emplace_back(1);
  }

  Shape sizes;
  int64_t row = 1;  // a fixed factor of the last run
};

Value reshape_at_bounds(Value x, const Shape& shape) {
  return reshape(at_bounds(x), shape_of(bounds(shape)));
}

/// The index along each axis of `from`, for each place of `to`.
Values sources(const Shape& from, const Shape& to) {
  const Shape places = shape_of(bounds(to));
  Value position = iota(places, 0);
  for (int64_t axis = 1; axis < std::ssize(to); ++axis) {
    position = position * size_value(to[axis], DType::s64) + iota(places, axis);
  }
  Values indices(from.size());
  for (size_t axis = from.size() - 1; axis > 0; --axis) {
    const Value size = maximum(size_value(from[axis], DType::s64), 1);
    indices[axis] = position % size;
    position = position / size;
  }
  indices[0] = position;
  return indices;
}

Value gather_rows(Value x, Runs from, Runs to) {
  int64_t row = std::gcd(from.row, to.row);
  if (from.sizes.size() > 1 && to.sizes.size() > 1 && from.sizes.back() == to.sizes.back()) {
    row = 1;
    while (from.sizes.size() > 1 && to.sizes.size() > 1 && from.sizes.back() == to.sizes.back()) {
      row *= to.sizes.back().bound();
      from.sizes.pop_back();
      to.sizes.pop_back();
    }
  } else {
    from.sizes.back() = quotient(from.sizes.back(), row);
    to.sizes.back() = quotient(to.sizes.back(), row);
  }
  return gather(reshape_at_bounds(x, joined(from.sizes, {row})), range(std::ssize(from.sizes)),
                sources(from.sizes, to.sizes));
}

}  // namespace

Value at_bounds(Value x) {
  if (!is_open(x)) return x;
  return add_relabel(x, shape_of(bounds(x.shape())), {});
}

Value resized(Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  Ints growth = bounds(shape);
  for (int64_t axis = 0; axis < x.rank(); ++axis) growth.at(axis) -= x.dim(axis).bound();
  return add_relabel(pad(at_bounds(x), 0, Ints(x.rank(), 0), growth), shape, {});
}

Value origin_of(Value x) { return x.instruction().origin.defined() ? x.instruction().origin : x; }

Value reflow(Value x, const Shape& shape) {
  x = origin_of(x);
  if (x.shape() == shape) return x;
  if (x.empty() || product(shape) == 0) return full(shape, 0, x.dtype());
  const Runs from(x.shape());
  const Runs to(shape);
  const bool stays =
      std::ranges::equal(from.sizes | std::views::drop(1), to.sizes | std::views::drop(1));
  const Value moved = stays ? resized(reshape_at_bounds(x, from.sizes), shape_of(bounds(to.sizes)))
                            : gather_rows(x, from, to);
  return add_relabel(reshape_at_bounds(moved, shape), shape, x);
}

}  // namespace lazuli::hlo
