// What the ops that take tensors of indices share.
#pragma once

#include "lower/lowering.h"

namespace lazuli::lower {

inline bool is_index_type(DType dtype) { return dtype == DType::s64 || dtype == DType::s32; }

/// `index`, checked to lie in [0, size) of dimension `axis`.
Value checked_index(Value index, Dim size, int64_t axis, Raises raises);
/// `index`, checked to lie in [-size, size), with the negative ones counted from the end.
Value wrapped_index(Value index, Dim size, int64_t axis);

/// result[i, j, k] = x[i, index[i, j, k], k], for `axis` 1. Along the other axes, `index` may be
/// shorter than `x`.
Value take_along(Value x, int64_t axis, const Tensor& index);
/// The inverse of `take_along`; `updates` broadcasts to the shape of `index`.
Value put_along(Value x, int64_t axis, const Tensor& index, Value updates, const Combiner& combine);

/// Adds numbers, and joins booleans with "or".
Value accumulate(Value old, Value update);
/// How many elements of the boolean vector `mask` are true, up to and including each one.
Value running_count(Value mask);
/// For each of `count` positions, how many of the `starts` lie at or before it, less one: the
/// number of the segment that it belongs to.
Value segment_numbers(Value starts, Dim count);

}  // namespace lazuli::lower
