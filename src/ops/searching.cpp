// Finding the places of numbers among other numbers.
#include <bit>
#include <cmath>

#include "ops/indices.h"
#include "ops/ordering.h"

namespace lazuli::lower {
namespace {

/// Bisects the last axis of `sequence` for each of `values`. It takes the CPU's very steps, so NaN
/// and a sequence that is not sorted give the CPU's answers too.
Value bisect(Value sequence, Value values, bool after_equal) {
  const int64_t last = sequence.rank() - 1;
  const Values bounds{full(values.shape(), 0, DType::s64),
                      broadcast_to(size_value(sequence.dim(last), DType::s64), values.shape())};
  const auto steps = std::bit_width(static_cast<uint64_t>(sequence.dim(last).bound()));
  return for_loop(steps, bounds, [&](Value, const Values& now) {
    const Value middle = (now[0] + now[1]) >> 1;
    const Value met =
        last == 0 ? gather(sequence, {0}, {middle}) : take_along(sequence, last, middle);
    const Value go_left = eq(now[0], now[1]) | (after_equal ? met > values : met >= values);
    return Values{select(go_left, now[0], middle + 1), select(go_left, middle, now[1])};
  })[0];
}

Value searchsorted(Value sequence, Value values, bool as_s32, bool right,
                   const std::optional<std::string>& side, Value sorter) {
  require(!side || side == "right" || (side == "left" && !right), "one side");
  require(sequence.rank() > 0, "a sequence");
  const int64_t last = sequence.rank() - 1;
  require(last == 0 || (values.rank() == sequence.rank() &&
                        with_dim(values.shape(), last, sequence.dim(last)) == sequence.shape()),
          "one sequence, or one for each row of values");
  if (sorter.defined()) {
    require(sorter.type() == Type{DType::s64, sequence.shape()}, "an s64 index for each element");
    checked_index(sorter, sequence.dim(last), last, Raises::runtime_error);
    sequence = take_along(sequence, last, sorter);
  }
  const DType dtype = result_type({sequence, values});
  sequence = cast(sequence, dtype);
  require_ordered(sequence);
  require(!is_bool(dtype), "numbers");
  const Value places = bisect(sequence, cast(values, dtype), right || side == "right");
  return as_s32 ? cast(places, DType::s32) : places;
}

Value bucketize(Value self, Value boundaries, bool as_s32, bool right) {
  require(boundaries.rank() == 1, "a vector of boundaries");
  return searchsorted(boundaries, self, as_s32, right, {}, {});
}

Value isin(Value elements, Value candidates, Ignored, bool invert) {
  for (const Value& operand : {elements, candidates}) {
    require_ordered(operand);
    require(!is_bool(operand.dtype()), "numbers");
  }
  const DType dtype = result_type({elements, candidates});
  const Value x = cast(elements, dtype);
  const Value set = flatten(cast(candidates, dtype));
  constexpr int64_t few = 32;
  Value found;
  if (set.count().bound() <= few) {
    found = any(eq(unsqueeze(x, x.rank()), set), {x.rank()});
  } else {
    // As the largest number, a NaN cannot mislead the search; it is told apart afterwards.
    const Value sorted = sort(
        {set}, 0, [](const Values& a, const Values& b) { return sorts_before(a[0], b[0]); })[0];
    const Value places = bisect(select(is_nan(sorted), highest(dtype), sorted), x, false);
    found = eq(gather(sorted, {0}, {places}), x);
  }
  return invert ? ~found : found;
}

Value histc(Value self, int64_t bins, double low, double high) {
  require(is_floating(self.dtype()) && bins > 0, "floats and some bins");
  require(low <= high && std::isfinite(low) && std::isfinite(high), "a finite range");
  if (self.empty()) return full({bins}, 0, self.dtype());
  const Value x = flatten(self);
  Value left = constant(low, x.dtype());
  Value right = constant(high, x.dtype());
  if (low == high) {
    left = min(x, {0});
    right = max(x, {0});
    const Value is_empty = eq(size_value(x.count(), DType::s64), 0);
    check(is_empty | (is_finite(left) & is_finite(right)), Raises::runtime_error,
          "torch.histc: the range of the input is not finite");
    const Value margin = cast(eq(left, right), x.dtype());
    left = left - margin;
    right = right + margin;
  }
  const Value bin = minimum(cast((x - left) * bins / (right - left), DType::s64), bins - 1);
  const Value counts =
      scatter(full({bins}, 0, DType::s64), {0}, {select((x >= left) & (x <= right), bin, -1)},
              constant(1, DType::s64), accumulate);
  return cast(counts, x.dtype());
}

const Register registered{
    {"searchsorted.Tensor", searchsorted}, {"searchsorted.Scalar", searchsorted},
    {"bucketize.Tensor", bucketize},       {"bucketize.Scalar", bucketize},
    {"isin.Tensor_Tensor", isin},          {"isin.Tensor_Scalar", isin},
    {"isin.Scalar_Tensor", isin},          {"histc", histc},
};

}  // namespace
}  // namespace lazuli::lower
