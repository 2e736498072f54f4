// Ops that choose each element from one of their operands.
#include "base/text.h"
#include "ops/pointwise.h"

namespace lazuli::lower {
namespace {

constexpr BinaryOp binary_ops[] = {
    {"maximum", "default", ordered, [](Value a, Value b) { return maximum(a, b); }},
    {"minimum", "default", ordered, [](Value a, Value b) { return minimum(a, b); }},
    {"clamp_min", "Tensor", ordered, [](Value a, Value b) { return maximum(a, b); }},
    {"clamp_max", "Tensor", ordered, [](Value a, Value b) { return minimum(a, b); }},
    {"fmax", "default", ordered,
     [](Value a, Value b) { return select((a > b) | is_nan(b), a, b); }},
    {"fmin", "default", ordered,
     [](Value a, Value b) { return select((a < b) | is_nan(b), a, b); }},
};

Tensor where(const Tensor& condition, const Tensor& self, const Tensor& other) {
  const DType dtype = result_type({self, other});
  return like_operands(select(condition, cast(self, dtype), cast(other, dtype)),
                       {condition, self, other});
}

/// The test of `checked_cast`, for a number that lies on the device.
void check_fits(Value number, DType dtype) {
  if (number.instruction().unrounded || is_bool(dtype) || is_complex(dtype) ||
      promote_types(number.dtype(), dtype) == dtype) {
    return;
  }
  const Value x = widen(real(number));
  const Literal limit = largest_finite(dtype);
  Value fits = eq(imag(number), 0);
  if (limit.fits(x.dtype())) {
    const Value inside = (x <= limit) & (x >= (is_unsigned(x.dtype()) ? 0 : -limit.real() - 1));
    fits = fits & (is_floating(dtype) ? inside | ~is_finite(x) : inside);
  }
  check(fits, Raises::runtime_error,
        text("value cannot be converted to type ", name(dtype), " without overflow"));
}

Value masked_fill(Value self, Value mask, Value number) {
  require(number.rank() == 0 && (booleans | numbers).has(self.dtype()), "a 0-d value to fill with");
  check_fits(number, self.dtype());
  return select(mask, checked_cast(number, self.dtype()), self);
}

Tensor heaviside(const Tensor& self, const Tensor& at_zero) {
  require(self.dtype() == at_zero.dtype(), "operands of one type");
  const Pointwise op({self, at_zero}, ordered);
  const Value x = op(self);
  return op.result(select(eq(x, 0), op(at_zero), cast(x > 0, x.dtype())));
}

Value between(const Pointwise& op, Value self, Value low, Value high) {
  require(low.defined() || high.defined(), "a bound");
  Value x = op(self);
  if (low.defined()) x = maximum(x, op(low));
  return high.defined() ? minimum(x, op(high)) : x;
}

Tensor clamp_by_tensors(const Tensor& self, const Tensor& low, const Tensor& high) {
  const Pointwise op({self, low, high}, low.defined() && high.defined() ? reals : ordered);
  return op.result(between(op, self, low, high));
}

Tensor clamp_by_numbers(const Tensor& self, Value low, Value high) {
  // Floats keep their type even beside a complex bound.
  const Pointwise op(is_floating(self.dtype()) ? Tensors{self} : Tensors{self, low, high}, reals);
  for (Value* bound : {&low, &high}) {
    if (bound->defined()) *bound = checked_cast(*bound, op.dtype());
  }
  return op.result(between(op, self, low, high));
}

Tensor hardtanh(const Tensor& self, Value low, Value high) {
  require(reals.has(self.dtype()), "real numbers");
  if (is_unsigned(self.dtype())) {
    require_not_negative(low);
    require_not_negative(high);
  }
  return preserving(clamp(self, checked_cast(low, self.dtype()), checked_cast(high, self.dtype())),
                    self);
}

const Register table{lowerings_of(binary_ops)};
const Register registered{
    {"where.self", where},
    {"masked_fill.Scalar", masked_fill},
    {"masked_fill.Tensor", masked_fill},
    {"heaviside", heaviside},
    {"clamp.Tensor", clamp_by_tensors},
    {"clamp", clamp_by_numbers},
    {"clamp_min", [](const Tensor& self, Value low) { return clamp_by_numbers(self, low, {}); }},
    {"clamp_max", [](const Tensor& self, Value high) { return clamp_by_numbers(self, {}, high); }},
    {"hardtanh", hardtanh},
};

}  // namespace
}  // namespace lazuli::lower
