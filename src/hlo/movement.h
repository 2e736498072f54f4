// Instructions that move elements without computing on them.
#pragma once

#include <functional>

#include "hlo/elementwise.h"

namespace lazuli::hlo {

/// How many elements lie along `axes`, padding included.
inline int64_t count_along(Value x, const Ints& axes) {
  return product(bounds(pick(x.shape(), axes)));
}

Value reshape(Value x, const Shape& shape);
inline Value flatten(Value x) { return reshape(x, {x.count()}); }
Value unsqueeze(Value x, int64_t axis);
/// Drops axes, each of size 1.
Value squeeze(Value x, const Ints& axes);

/// Axis `i` of the result is axis `permutation[i]` of `x`.
Value transpose(Value x, const Ints& permutation);
Value move_axis(Value x, int64_t from, int64_t to);
Value swap_axes(Value x, int64_t a, int64_t b);

/// Aligns the last axes, as NumPy does.
Value broadcast_to(Value x, const Shape& shape);
/// Axis `i` of `x` becomes axis `axes[i]` of the result.
Value broadcast_in_dim(Value x, const Shape& shape, const Ints& axes);

/// `length` elements along `axis`, `step` apart.
Value narrow(Value x, int64_t axis, int64_t start, Dim length, int64_t step = 1);
/// The slice at `index`, without `axis`.
Value take(Value x, int64_t axis, int64_t index);
Value slice(Value x, const Ints& starts, const Shape& lengths, const Ints& steps);
/// `starts` are integer scalars of one type. The box has to lie inside `x`.
Value dynamic_slice(Value x, const Values& starts, const Shape& lengths);
Value dynamic_update_slice(Value x, Value update, const Values& starts);

/// Negative edges crop. `interior` elements go between each pair; empty means none.
Value pad(Value x, const Term& filler, const Ints& low, const Ints& high, Ints interior = {});
Value pad_axis(Value x, const Term& filler, int64_t axis, int64_t low, int64_t high,
               int64_t interior = 0);
Value concat(const Values& parts, int64_t axis);
Value stack(Values parts, int64_t axis);
Value reverse(Value x, const Ints& axes);

/// NumPy's advanced indexing: `indices[i]` indexes axis `axes[i]`. The indices broadcast to one
/// shape, which the result starts with; the other axes of `x` follow. Bad indices are clamped.
Value gather(Value x, const Ints& axes, const Values& indices);

using Combiner = std::function<Value(Value, Value)>;

/// The inverse of `gather`: `updates` broadcasts to the shape that it would give. Each element
/// becomes `combine(old, update)`, or the update if there is no combiner. Bad indices are skipped.
Value scatter(Value x, const Ints& axes, const Values& indices, Value updates,
              const Combiner& combine = {});

}  // namespace lazuli::hlo
