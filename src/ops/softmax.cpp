// Softmax, its logarithm and their gradients.
#include "lower/lowering.h"

namespace lazuli::lower {
namespace {

/// At most 0, so that exp cannot overflow.
Value shifted(Value self, const Ints& axes, bool half_to_float) {
  require(is_floating(self.dtype()) && !half_to_float, "floats that keep their type");
  const Value x = widen(self);
  return x - max(x, axes, keep_dims);
}

Value softmax(Value self, int64_t dim, bool half_to_float) {
  const Ints axes = reduction_axes(Ints{dim}, self.rank());
  const Value weights = exp(shifted(self, axes, half_to_float));
  return cast(weights * (1 / sum(weights, axes, keep_dims)), self.dtype());
}

Value log_softmax(Value self, int64_t dim, bool half_to_float) {
  const Ints axes = reduction_axes(Ints{dim}, self.rank());
  const Value x = shifted(self, axes, half_to_float);
  return cast(x - log(sum(exp(x), axes, keep_dims)), self.dtype());
}

/// Gives zeros, not NaN, where a whole row is -inf.
Value safe_softmax(Value self, int64_t dim, std::optional<DType> dtype) {
  const Value weights = softmax(cast(self, dtype.value_or(self.dtype())), dim, false);
  require(is_floating(self.dtype()), "floats");
  const Ints axes = reduction_axes(Ints{dim}, self.rank());
  const Value x = widen(self);
  return select(eq(max(x, axes, keep_dims), lowest(x.dtype())), 0, weights);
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
