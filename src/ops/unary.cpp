// Elementary functions of one tensor.
#include <cmath>

#include "ops/pointwise.h"

namespace lazuli::lower {
namespace {

using std::numbers::ln2;
using std::numbers::pi;

int mantissa_bits(Value x) { return x.dtype() == DType::f64 ? 52 : 23; }
int64_t mantissa_mask(Value x) { return (int64_t{1} << mantissa_bits(x)) - 1; }

/// Multiplies each part, as a complex product would turn an infinite part into NaN.
Value scaled(Value x, double factor) {
  return is_complex(x.dtype()) ? complex(real(x) * factor, imag(x) * factor) : x * factor;
}

/// PyTorch gives 0 for NaN.
Value signum(Value x) {
  if (is_complex(x.dtype())) {
    const Value length = abs(x);
    return select(eq(x, 0), 0, complex(real(x) / length, imag(x) / length));
  }
  return is_floating(x.dtype()) ? cast(x > 0, x.dtype()) - cast(x < 0, x.dtype()) : sign(x);
}

Tensor angle(const Tensor& self) {
  if (is_complex(self.dtype())) return atan2(imag(self), real(self));
  const Pointwise op({self}, as_floats);
  const Value x = op(self);
  return op.result(select(x < 0, pi, select(is_nan(x), x, 0)));
}

template <Value (*Round)(Value)>
Value rounded(Value x) {
  return is_floating(x.dtype()) ? Round(x) : x;
}

Value exp2(Value x) { return is_complex(x.dtype()) ? exp(scaled(x, ln2)) : pow(2, x); }

// Both logarithms are exact at the powers of their base, since programs round them to count digits.
Value log2(Value x) {
  const Value y = scaled(log(x), std::numbers::log2e);
  if (is_complex(x.dtype())) return y;
  return select(eq(bits_of(x) & mantissa_mask(x), 0), round(y), y);
}

Value log10(Value x) {
  const Value y = scaled(log(x), std::numbers::log10e);
  if (is_complex(x.dtype())) return y;
  const Value whole = round(y);
  return select(eq(pow(10, whole), x), whole, y);
}

Value sinc(Value x) {
  const Value turn = scaled(x, pi);
  return select(eq(x, 0), 1, sin(turn) / turn);
}

/// XLA's reaches 1 early, where `log(1 - tanh(x)²)` would be infinite.
Value unsaturated_tanh(Value x) {
  if (is_complex(x.dtype())) return tanh(x);
  const Value y = tanh(x);
  const double below_one = 1 - std::ldexp(1.0, -mantissa_bits(x) - 1);
  return select(abs(x) < (mantissa_bits(x) + 3) * ln2 / 2, clamp(y, -below_one, below_one), y);
}

Value equals_infinity(Value x, double which) {
  return is_floating(x.dtype()) ? eq(x, which) : is_infinite(x);
}

constexpr Domain roundable = reals | wide_unsigned;

constexpr UnaryOp unary_ops[] = {
    {"abs", numbers, abs},
    {"abs_", reals, abs},
    {"neg", numbers, [](Value x) { return -x; }},
    {"sign", booleans | reals, signum},
    {"sgn", booleans | numbers, signum},

    {"_conj_physical", booleans | numbers, conj},
    {"conj_physical.out", booleans | numbers, conj},
    {"conj_physical_", booleans | numbers, conj},
    {"reciprocal", as_inexact, [](Value x) { return 1 / x; }},
    {"sqrt", as_inexact, sqrt},
    {"rsqrt", as_inexact, rsqrt},

    {"ceil", roundable, rounded<ceil>},
    {"floor", roundable, rounded<floor>},
    {"round", roundable, rounded<round>},
    {"trunc", roundable, rounded<trunc>},
    {"frac", floats, [](Value x) { return x - trunc(x); }},

    {"exp", as_inexact, exp},
    {"exp2", as_inexact, exp2},
    {"expm1", as_inexact, expm1},
    {"log", as_inexact, log},
    {"log2", as_inexact, log2},
    {"log10", as_inexact, log10},
    {"log1p", as_inexact, log1p},

    {"sin", as_inexact, sin},
    {"cos", as_inexact, cos},
    {"tan", as_inexact, [](Value x) { return unary("stablehlo.tan", x); }},
    {"sinc", as_inexact, sinc},
    {"asin", as_inexact, [](Value x) { return unary("chlo.asin", x); }},
    {"acos", as_inexact, [](Value x) { return unary("chlo.acos", x); }},
    {"atan", as_inexact, [](Value x) { return unary("chlo.atan", x); }},
    {"sinh", as_inexact, [](Value x) { return unary("chlo.sinh", x); }},
    {"cosh", as_inexact, [](Value x) { return unary("chlo.cosh", x); }},
    {"tanh", as_inexact, unsaturated_tanh},
    {"asinh", as_inexact, [](Value x) { return unary("chlo.asinh", x); }},
    {"acosh", as_inexact, [](Value x) { return unary("chlo.acosh", x); }},
    {"atanh", as_inexact, [](Value x) { return unary("chlo.atanh", x); }},

    {"isnan", any_type, is_nan},
    {"isposinf", ordered | wide_unsigned, [](Value x) { return equals_infinity(x, infinity); }},
    {"isneginf", ordered | wide_unsigned, [](Value x) { return equals_infinity(x, -infinity); }},
    {"signbit", ordered | wide_unsigned, sign_bit},
};

Tensor round_decimals(const Tensor& self, int64_t decimals) {
  const Pointwise op({self}, floats);
  const Value x = op(self);
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return op.result(decimals < 0 ? round(x / scale) * scale : round(x * scale) / scale);
}

Tensor nan_to_num(const Tensor& self, Value nan, Value positive, Value negative) {
  if (!is_inexact(self.dtype())) return preserving(self, self);
  const DType part = real_type(self.dtype());
  const double largest = largest_finite(part).real();
  const auto given = [&](Value number, double otherwise) {
    return number.defined() ? cast(number, part) : constant(otherwise, part);
  };
  const auto replace = [&](Value x) {
    return select(is_nan(x), given(nan, 0),
                  select(eq(x, infinity), given(positive, largest),
                         select(eq(x, -infinity), given(negative, -largest), x)));
  };
  return preserving(
      is_complex(self.dtype()) ? complex(replace(real(self)), replace(imag(self))) : replace(self),
      self);
}

Tensors frexp(const Tensor& self) {
  require(is_floating(self.dtype()), "floats");
  const Value is_tiny = abs(widen(self)) < 0x1p-100;  // a subnormal's bits hold no exponent
  const Value x = select(is_tiny, widen(self) * 0x1p64, widen(self));
  const Value half = bits_of(constant(0.5, x.dtype()));
  const Value bits = bits_of(abs(x));
  const Value mantissa = copy_sign(bitcast((bits & mantissa_mask(x)) | half, x.dtype()), x);
  const Value exponent =
      cast((bits - half) >> mantissa_bits(x), DType::s32) - 64 * cast(is_tiny, DType::s32);
  const Value ordinary = is_finite(x) & ne(x, 0);
  return {preserving(cast(select(ordinary, mantissa, x), self.dtype()), self),
          preserving(select(ordinary, exponent, 0), self)};
}

const Register table{lowerings_of(unary_ops)};
const Register registered{
    {"angle", angle},
    {"round.decimals", round_decimals},
    {"nan_to_num", nan_to_num},
    {"frexp.Tensor", frexp},
};

}  // namespace
}  // namespace lazuli::lower
