// Powers.
#include <cmath>

#include "ops/pointwise.h"

namespace lazuli::lower {
namespace {

/// Above this, the rounding errors of repeated products would show.
constexpr double largest_multiplied_exponent = 4;

Value repeated_product(Value x, int64_t exponent) {
  if (exponent <= 1) return exponent == 0 ? full_like(x, 1) : x;
  const Value even = repeated_product(x * x, exponent / 2);
  return exponent % 2 == 0 ? even : even * x;
}

/// XLA's own looks at only six bits of the exponent, and so takes 0 ** 64 for 1.
Value integer_power(Value base, Value exponent) {
  const Shape shape = broadcast_shapes(base.shape(), exponent.shape());
  const Value bits = bitcast(exponent, unsigned_type(byte_size(exponent.dtype())));
  const Value power = while_loop(
      {full(shape, 1, base.dtype()), base, select(exponent < 0, bits & 1, bits)},
      [](const Values& now) { return any(now[2], all_axes(now[2])); },
      [](const Values& now) {
        return Values{select(ne(now[2] & 1, 0), now[0] * now[1], now[0]), now[1] * now[1],
                      now[2] >> 1};
      })[0];
  return select((exponent < 0) & ne(abs(base), 1), 0, power);
}

Value power(Value base, Value exponent) {
  if (is_integer(base.dtype())) return integer_power(base, exponent);
  if (is_floating(base.dtype())) return pow(base, exponent);
  return select(eq(base, 0) & (real(exponent) > 0), 0, pow(base, exponent));
}

Value inexact_power(Value x, const Literal& exponent, DType dtype) {
  if (exponent.equals(0.5)) return sqrt(x);
  if (exponent.equals(-0.5)) return rsqrt(x);
  const double size = std::abs(exponent.real());
  if (exponent.imag() == 0 && size <= largest_multiplied_exponent && size == std::floor(size)) {
    // The CPU inverts a square, but takes higher powers whole, so they do not overflow first.
    if (exponent.real() < -2) return repeated_product(1 / x, static_cast<int64_t>(size));
    const Value product = repeated_product(x, static_cast<int64_t>(size));
    return exponent.real() < 0 ? 1 / product : product;
  }
  if (is_floating(dtype) && size < largest_multiplied_exponent && size == std::floor(size) + 0.5) {
    const Value root = abs(sqrt(select(eq(x, lowest(x.dtype())), -x, x)));  // -inf has a power
    const Value product = repeated_product(abs(x), static_cast<int64_t>(size)) * root;
    return exponent.real() < 0 ? 1 / product : product;
  }
  return pow(x, widen(checked_cast(weak_constant(exponent), dtype)));
}

Tensor to_the_number(const Tensor& self, Literal exponent) {
  const Pointwise op({self, weak_constant(exponent)}, numbers);
  if (is_inexact(op.dtype()))
    return preserving(op.result(inexact_power(op(self), exponent, op.dtype())), self);
  require(exponent.integer() >= 0 && exponent.fits(op.dtype()), "an exponent for integers");
  return preserving(repeated_product(op(self), exponent.integer()), self);
}

Value number_to_the(Value base, const Tensor& exponent) {
  const Pointwise op({base, exponent}, numbers);
  return op.result(power(op(base), op(exponent)));
}

/// The exponent goes in thirds, as its power alone may overflow where the product does not.
Value times_power_of_two(Value x, Value exponent) {
  const bool is_double = x.dtype() == DType::f64;
  const int64_t bias = is_double ? 1023 : 127;
  const int64_t limit = 3 * (bias - 2);
  const Value whole =
      cast(clamp(cast(exponent, DType::s64), -limit, limit), signed_type(byte_size(x.dtype())));
  const auto two_to_the = [&](Value n) {
    return bitcast((n + bias) << (is_double ? 52 : 23), x.dtype());
  };
  const Value third = two_to_the(whole / 3);
  return x * third * third * two_to_the(whole / 3 + whole % 3);
}

Tensor ldexp(const Tensor& self, const Tensor& exponent) {
  require(!is_floating(self.dtype()) || !is_bool(exponent.dtype()),
          "a number as a float's exponent");
  if (is_floating(self.dtype()) && is_integer(exponent.dtype())) {
    const Value scaled = cast(times_power_of_two(widen(self), exponent), self.dtype());
    return scaled.shape() == self.shape() ? preserving(scaled, self) : Tensor(scaled);
  }
  const bool keeps_type = is_inexact(self.dtype()) && self.dtype() != DType::f32;
  const Value two = keeps_type ? constant(2, self.dtype()) : weak_constant(2.0);
  Tensor factor = number_to_the(two, exponent);
  if (keeps_type) factor = like_operands(factor, {exponent});
  const Pointwise op({self, factor}, numbers);
  return op.result(op(self) * op(factor));
}

constexpr BinaryOp binary_ops[] = {{"pow", "Tensor_Tensor", numbers, power}};

const Register table{lowerings_of(binary_ops)};
const Register registered{
    {"pow.Tensor_Scalar", to_the_number},
    {"pow.Scalar", number_to_the},
    {"ldexp.Tensor", ldexp},
};

}  // namespace
}  // namespace lazuli::lower
