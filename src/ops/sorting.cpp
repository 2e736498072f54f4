// Sorting, and choosing elements by their rank.
#include <limits>

#include "ops/indices.h"
#include "ops/ordering.h"

namespace lazuli::lower {
namespace {

constexpr double nan = std::numeric_limits<double>::quiet_NaN();

Tensors sort_along(const Tensor& self, Ignored, int64_t dim, bool descending) {
  const Values both =
      sorted_with_positions(at_least_1d(self), wrap_axis(dim, self.rank()), descending);
  return {preserving(reshape(both[0], self.shape()), self),
          preserving(reshape(both[1], self.shape()), self)};
}

Values topk(Value self, int64_t k, int64_t dim, bool largest) {
  require_ordered(self);
  const int64_t axis = wrap_axis(dim, self.rank());
  require(!is_bool(self.dtype()) && k >= 0 && k <= at_least_1d(self).size(axis), "k numbers");
  if (self.rank() == 0) return {self, constant(0, DType::s64)};
  // XLA selects without sorting only among f32.
  if (compute_type(self.dtype()) != DType::f32 || self.size(axis) > highest(DType::s32).integer()) {
    const Values both = sorted_with_positions(self, axis, largest);
    return {narrow(both[0], axis, 0, k), narrow(both[1], axis, 0, k)};
  }
  // It also tells NaNs apart by their sign, which thus has to be set.
  const int64_t last = self.rank() - 1;
  const Value x = widen(move_axis(self, axis, last));
  const Values top = top_k(select(is_nan(x), largest ? nan : -nan, largest ? x : -x), k);
  return {move_axis(cast(largest ? top[0] : -top[0], self.dtype()), last, axis),
          move_axis(cast(top[1], DType::s64), last, axis)};
}

/// Sorts along `dim` and keeps one element, with its position. `choose` gets the sorted elements
/// and the axis, and gives the ranks, with size 1 along that axis.
Values ranked(Value self, int64_t dim, bool keep,
              const std::function<Value(Value, int64_t)>& choose) {
  require_ordered(self);
  const Value x = at_least_1d(self);
  const int64_t axis = wrap_axis(dim, x.rank());
  require_elements(x.dim(axis), Raises::index_error);
  Values both = sorted_with_positions(x, axis);
  const Value ranks = broadcast_to(choose(both[0], axis), with_dim(x.shape(), axis, 1));
  for (Value& each : both) {
    each = take_along(each, axis, ranks);
    if (!keep || self.rank() == 0) each = squeeze(each, {axis});
  }
  return both;
}

Values kthvalue(Value self, Value k, int64_t dim, bool keep) {
  require(!is_bool(self.dtype()), "numbers");
  return ranked(self, dim, keep, [&](Value x, int64_t axis) {
    require_number(k, [size = x.size(axis)](const Literal& rank) {
      return rank.integer() >= 1 && rank.integer() <= size;
    });
    return cast(k, DType::s64) - 1;
  });
}

template <bool skips_nan>
Values median(Value self, int64_t dim, bool keep) {
  require(!is_bool(self.dtype()), "numbers");
  return ranked(self, dim, keep, [](Value x, int64_t axis) {
    const Value size = size_value(x.dim(axis), DType::s64);
    const Value numbers = sum(cast(~is_nan(x), DType::s64), {axis}, keep_dims);
    if (skips_nan) return (select(numbers > 0, numbers, size) - 1) / 2;
    return select(numbers < size, numbers, (size - 1) / 2);
  });
}

template <bool skips_nan>
Value median_of_all(Value self) {
  if (self.count().least() == 0 && self.count().fixed() == 0 && is_floating(self.dtype()))
    return constant(nan, self.dtype());
  return median<skips_nan>(flatten(self), 0, false)[0];
}

/// The end of the first of the longest runs of equal elements.
Values mode(Value self, int64_t dim, bool keep) {
  return ranked(self, dim, keep, [](Value x, int64_t axis) {
    const Value ranks = iota(x.shape(), axis);
    const Value starts = select(ne(x, pad_axis(x, 0, axis, 1, -1)), ranks, 0);
    const Value lengths = ranks - scan({starts}, axis, [](const Values& a, const Values& b) {
                            return Values{maximum(a[0], b[0])};
                          })[0];
    const Value longest = eq(lengths, max(lengths, {axis}, keep_dims));
    return min(select(longest, ranks, highest(DType::s64)), {axis}, keep_dims);
  });
}

const Register registered{
    {"sort.stable", sort_along},     {"topk", topk},
    {"kthvalue", kthvalue},          {"median", median_of_all<false>},
    {"median.dim", median<false>},   {"nanmedian", median_of_all<true>},
    {"nanmedian.dim", median<true>}, {"mode", mode},
};

}  // namespace
}  // namespace lazuli::lower
