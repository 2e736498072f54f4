// Softmax, its logarithm and their gradients.
#include "hlo/layers/rows.h"
#include "lower/lowering.h"

namespace lazuli::lower {
namespace {

Exponentials along(Value self, int64_t dim, bool half_to_float, bool with_shares) {
  require(is_floating(self.dtype()) && !half_to_float, "floats that keep their type");
  return exponentials(widen(self), reduction_axes(Ints{dim}, self.rank()), with_shares);
}

Value softmax(Value self, int64_t dim, bool half_to_float) {
  return cast(along(self, dim, half_to_float, /*with_shares=*/true).shares, self.dtype());
}

Value log_softmax(Value self, int64_t dim, bool half_to_float) {
  const Exponentials parts = along(self, dim, half_to_float, /*with_shares=*/false);
  return cast(widen(self) - parts.peak - log(parts.total), self.dtype());
}

/// Gives zeros, not NaN, where a whole row is -inf.
Value safe_softmax(Value self, int64_t dim, std::optional<DType> dtype) {
  require(is_floating(self.dtype()), "floats");
  const Value x = cast(self, dtype.value_or(self.dtype()));
  const Exponentials parts = along(x, dim, /*half_to_float=*/false, /*with_shares=*/true);
  const Value peak = x.dtype() == self.dtype()
                         ? parts.peak
                         : max(widen(self), reduction_axes(Ints{dim}, self.rank()), keep_dims);
  return select(eq(peak, lowest(peak.dtype())), 0, cast(parts.shares, x.dtype()));
}

Ints gradient_axes(Value grad, Value output, int64_t dim) {
  require(is_floating(grad.dtype()) && grad.type() == output.type(), "a gradient like the output");
  return reduction_axes(Ints{dim}, grad.rank());
}

Value softmax_backward(Value grad, Value output, int64_t dim) {
  const Ints axes = gradient_axes(grad, output, dim);
  const Value g = widen(grad);
  const Value y = widen(output);
  return cast(y * (g - sum(g * y, axes, keep_dims)), grad.dtype());
}

Value log_softmax_backward(Value grad, Value output, int64_t dim) {
  const Ints axes = gradient_axes(grad, output, dim);
  const Value g = widen(grad);
  return cast(g - exp(widen(output)) * sum(g, axes, keep_dims), grad.dtype());
}

const Register registered{
    {"_softmax", softmax},
    {"_safe_softmax", safe_softmax},
    {"_log_softmax", log_softmax},
    {"_softmax_backward_data", softmax_backward},
    {"_log_softmax_backward_data", log_softmax_backward},
};

}  // namespace
}  // namespace lazuli::lower
