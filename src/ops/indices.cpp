#include "ops/indices.h"

namespace lazuli::lower {
namespace {

void check_range(Value index, Dim length, bool wraps, int64_t axis, Raises raises) {
  require(is_index_type(index.dtype()), "s64 or s32 indices");
  const Value wide = cast(index, DType::s64);
  const Value size = size_value(length, DType::s64);
  const Value low = wraps ? -size : constant(0, DType::s64);
  check((wide >= low) & (wide < size), raises,
        text("index {} is out of bounds for dimension ", axis, " with size {}"), {wide, size},
        {index, {.low = wraps ? -length.bound() : 0, .high = length.bound() - 1}});
}

/// `take_along` in the terms of `gather`. An axis along which the index is merely expanded needs no
/// indices, so that whole rows move at once.
struct Coordinates {
  Coordinates(Value x, int64_t axis, const Tensor& index) {
    const Ints strides = index.strides();
    Ints rows;
    Shape distinct = index.shape();
    for (int64_t i = 0; i < x.rank(); ++i) {
      const bool whole =
          i != axis && index.dim(i) == x.dim(i) && (x.dim(i) == 1 || strides[i] == 0);
      (whole ? rows : axes).push_back(i);
      if (whole) distinct[i] = 1;
    }
    const Value given = squeeze(slice(index, Ints(x.rank(), 0), distinct, Ints(x.rank(), 1)), rows);
    for (int64_t i = 0; i < given.rank(); ++i) {
      indices.push_back(axes[i] == axis ? given : iota(given.shape(), i, given.dtype()));
    }
    order = joined(axes, rows);
  }

  Ints axes;
  Values indices;
  Ints order;  // of the axes in what `gather` gives
};

}  // namespace

Value checked_index(Value index, Dim size, int64_t axis, Raises raises) {
  check_range(index, size, false, axis, raises);
  return index;
}

Value wrapped_index(Value index, Dim size, int64_t axis) {
  const Value limit = size_value(size, DType::s64);
  check_range(index, size, true, axis, Raises::index_error);
  const Value wide = cast(index, DType::s64);
  return select(wide < 0, wide + limit, wide);
}

Value take_along(Value x, int64_t axis, const Tensor& index) {
  const Coordinates at(x, axis, index);
  return transpose(gather(x, at.axes, at.indices), inverse(at.order));
}

Value put_along(Value x, int64_t axis, const Tensor& index, Value updates,
                const Combiner& combine) {
  const Coordinates at(x, axis, index);
  updates = transpose(broadcast_to(updates, index.shape()), at.order);
  return scatter(x, at.axes, at.indices, updates, combine);
}

Value accumulate(Value old, Value update) {
  return is_bool(old.dtype()) ? old | update : old + update;
}

Value running_count(Value mask) { return cumsum(cast(mask, DType::s64), 0); }

Value segment_numbers(Value starts, Dim count) {
  const Value one = constant(1, DType::s64);
  return cumsum(scatter(full({count}, 0, DType::s64), {0}, {starts}, one, accumulate), 0) - 1;
}

}  // namespace lazuli::lower
