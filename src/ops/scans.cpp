// Running sums, products and extremes.
#include "ops/ordering.h"

namespace lazuli::lower {
namespace {

Value running(Value self, int64_t dim, const Combiner& combine) {
  const Values scanned =
      scan({widen(at_least_1d(self))}, wrap_axis(dim, self.rank()),
           [&](const Values& a, const Values& b) { return Values{combine(a[0], b[0])}; });
  return cast(reshape(scanned[0], self.shape()), self.dtype());
}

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
  return running(in_total_type(self, dtype), dim, [](Value a, Value b) { return a * b; });
}

Value logcumsumexp(Value self, int64_t dim) {
  require(is_floating(self.dtype()), "floats");
  return running(self, dim, [](Value a, Value b) {
    const Value gap = select(eq(a, b), 0, abs(a - b));  // equal infinities have no gap either
    return maximum(a, b) + log1p(exp(-gap));
  });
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
