// Running sums, products and extremes.
#include "ops/ordering.h"

namespace lazuli::lower {
namespace {

Value in_total_type(Value self, std::optional<DType> dtype) {
  require(dtype != DType::pred, "numbers");
  return cast(self, total_type(self, dtype));
}

Value running_sum(Value self, int64_t dim, std::optional<DType> dtype) {
  const Value x = in_total_type(self, dtype);
  const Value sums = cumsum(widen(at_least_1d(x)), wrap_axis(dim, x.rank()));
  return cast(reshape(sums, x.shape()), x.dtype());
}

Value running_product(Value self, int64_t dim, std::optional<DType> dtype) {
  const Value x = in_total_type(self, dtype);
  const Value products = cumprod(widen(at_least_1d(x)), wrap_axis(dim, x.rank()));
  return cast(reshape(products, x.shape()), x.dtype());
}

Value logcumsumexp(Value self, int64_t dim) {
  require(is_floating(self.dtype()), "floats");
  // A sum is `exp(peak) * (1 + rest)`, so that only the last step rounds at the size of the peak.
  const auto combine = [](const Values& a, const Values& b) {
    const Value gap = select(eq(a[0], b[0]), 0, abs(a[0] - b[0]));  // also for equal infinities
    const Value leads = a[0] > b[0];
    return Values{maximum(a[0], b[0]),
                  select(leads, a[1], b[1]) + (1 + select(leads, b[1], a[1])) * exp(-gap)};
  };
  const Value x = widen(at_least_1d(self));
  const Values sums = scan({x, full_like(x, 0)}, wrap_axis(dim, self.rank()), combine);
  return cast(reshape(sums[0] + log1p(sums[1]), self.shape()), self.dtype());
}

/// Of equal elements, the latest counts.
template <End end>
Values running_extreme(Value self, int64_t dim) {
  require_ordered(self);
  const Value x = at_least_1d(self);
  const int64_t axis = wrap_axis(dim, x.rank());
  const Values found = scan({x, iota(x.shape(), axis)}, axis, [](const Values& a, const Values& b) {
    const Value stays = beats(end, a[0], b[0]);
    return Values{select(stays, a[0], b[0]), select(stays, a[1], b[1])};
  });
  return {reshape(found[0], self.shape()), reshape(found[1], self.shape())};
}

/// What the `out=` form ends in.
template <End end>
Values write_running_extreme(Value self, Value values, Value positions, int64_t dim) {
  require(values.type() == self.type() && positions.type() == Type{DType::s64, self.shape()},
          "room for the results");
  return running_extreme<end>(self, dim);
}

const Register registered{
    {"cumsum", running_sum},
    {"cumprod", running_product},
    {"logcumsumexp", logcumsumexp},
    {"_logcumsumexp", logcumsumexp},
    {"_cummax_helper", write_running_extreme<End::largest>},
    {"_cummin_helper", write_running_extreme<End::smallest>},
    {"cummax", running_extreme<End::largest>},
    {"cummin", running_extreme<End::smallest>},
};

}  // namespace
}  // namespace lazuli::lower
