// The error function, the gamma function and their relatives.
#include <cmath>

#include "ops/pointwise.h"

namespace lazuli::lower {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

Value erfinv(Value x) { return unary("chlo.erf_inv", x); }

/// exp(x²) erfc(x) by the asymptotic series, which serves from 8 on.
Value erfcx_of_large(Value x) {
  const Value ratio = -0.5 / (x * x);
  Value series = full_like(x, 1);
  for (int n = x.dtype() == DType::f64 ? 14 : 4; n > 0; --n) {
    series = 1 + (2 * n - 1) * ratio * series;
  }
  return inv_sqrtpi * series / x;
}

/// XLA's is 0 where it should be subnormal.
Value erfc(Value x) {
  return select(x > 9, exp(-(x * x)) * erfcx_of_large(x), unary("chlo.erfc", x));
}

Value erfcx(Value x) {
  return select(x < 8, exp(x * x) * unary("chlo.erfc", x), erfcx_of_large(x));
}

Value log_ndtr(Value x) {
  const Value t = x * (1 / sqrt2);
  return select(x < -1, log(0.5 * erfcx(-t)) - t * t, log1p(-0.5 * erfc(t)));
}

/// In the tails `2p - 1` has lost the digits of `p`, so Newton's method solves for its logarithm.
Value ndtri(Value p) {
  const Value tail = minimum(p, 1 - p);
  const Value target = log(tail);
  const Value rough = sqrt(-target);
  const Value guess = rough - log(rough * (2 / inv_sqrtpi)) / (2 * rough);
  const Value t = for_loop(3, {guess}, [&](Value, const Values& now) {
    const Value scaled = erfcx(now[0]);
    const Value miss = log(0.5 * scaled) - now[0] * now[0] - target;
    return Values{now[0] + miss * scaled * (0.5 / inv_sqrtpi)};
  })[0];
  return sqrt2 * select(ne(tail, 0) & (tail < 0.01), copy_sign(t, p - 0.5), erfinv(2 * p - 1));
}

Value entr(Value x) { return select(x < 0, -infinity, select(eq(x, 0), 0, -x * log(x))); }

Value digamma(Value x) {
  const Value ordinary = select(eq(x, infinity), x, unary("chlo.digamma", x));
  return select(eq(x, 0), -copy_sign(full_like(x, infinity), x), ordinary);
}

/// Hurwitz's. XLA's series needs `q > 0`, so the terms below 0 are the difference of two more.
Value zeta(Value s, Value q) {
  const Shape shape = broadcast_shapes(s.shape(), q.shape());
  q = broadcast_to(q, shape);
  const Value negative = q <= 0;

  const Value starts = stack({select(negative, q - floor(q), q), ceil(q) - q, 1 - q}, 0);
  // The series overflows for exponents at which only its first term counts.
  const Value sums = select(s > 1e4, pow(starts, -s), binary("chlo.zeta", s, starts));
  const Value mirrored = take(sums, 0, 1) - take(sums, 0, 2);
  const Value below_zero = select(eq(s % 2, 0), mirrored, -mirrored);
  const Value total =
      take(sums, 0, 0) + select(negative, select(eq(s, floor(s)), below_zero, not_a_number), 0);
  const Value pole = eq(s, 1) | (negative & eq(q, floor(q)) & ~(s < 1));
  return select(pole, infinity, total);
}

/// Reflected as on the CPU, whose rounding of πx leaves it finite at the negative poles.
Value trigamma(Value x) {
  const Value is_low = x < 0.5;
  const Value series = zeta(constant(2, x.dtype()), select(is_low, 1 - x, x));
  const Value sine = sin(std::numbers::pi * x);
  const Value reflected = std::numbers::pi * std::numbers::pi / (sine * sine) - series;
  return select(is_low, reflected, select(eq(x, infinity), 0, series));
}

Tensor polygamma(int64_t order, const Tensor& self) {
  require(order >= 0, "an order that is not negative");
  const Pointwise op({self}, as_floats);
  const Value x = op(self);
  if (order <= 1) return op.result(order == 0 ? digamma(x) : trigamma(x));
  const auto power = static_cast<double>(order) + 1;
  const double factor = (order % 2 == 0 ? -1 : 1) * std::tgamma(power);
  return op.result(factor * zeta(constant(power, x.dtype()), x));
}

/// XLA's misses the two zeros, which are the logarithms of 0! and 1!.
Value lgamma(Value x) { return select(eq(x, 1) | eq(x, 2), 0, unary("chlo.lgamma", x)); }

Value mvlgamma(const Tensor& self, int64_t order) {
  require(order >= 1 && !is_bool(self.dtype()), "numbers, and a positive order");
  const Pointwise op({self}, as_floats);
  const Value x = unsqueeze(op(self), self.rank());
  const Value terms = lgamma(x - 0.5 * iota({order}, 0, x.dtype()));
  const auto p = static_cast<double>(order);
  return op.result(sum(terms, {self.rank()}) + p * (p - 1) / 4 * std::log(std::numbers::pi));
}

constexpr UnaryOp unary_ops[] = {
    {"erf", as_floats, erf},
    {"erfc", as_floats, erfc},
    {"erfinv", as_floats, erfinv},
    {"special_erfcx", as_wide_floats, erfcx},
    {"special_log_ndtr", as_wide_floats, log_ndtr},
    {"special_ndtri", as_wide_floats, ndtri},
    {"special_entr", as_floats, entr},
    {"lgamma", as_floats, lgamma},
    {"digamma", as_floats, digamma},
};

constexpr BinaryOp binary_ops[] = {{"special_zeta", "default", as_wide_floats, zeta}};

const Register unary_table{lowerings_of(unary_ops)};
const Register binary_table{lowerings_of(binary_ops)};
const Register registered{{"polygamma", polygamma}, {"mvlgamma", mvlgamma}};

}  // namespace
}  // namespace lazuli::lower
