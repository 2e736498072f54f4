// The regularised incomplete gamma functions P(a, x) and Q(a, x) = 1 - P(a, x).
// Section numbers are those of NIST's Digital Library of Mathematical Functions.
#include "ops/pointwise.h"

namespace lazuli::lower {
namespace {

using std::numbers::pi;

/// `d - log(x / a)`, where `d` is `(x - a) / a`. Near 0, a series avoids the cancellation.
Value deficit(Value a, Value x, Value d) {
  const Value u = d / (2 + d);
  Value series = full_like(d, 0);
  for (int odd = 13; odd >= 3; odd -= 2) series = (series + 2.0 / odd) * (u * u);
  return select(abs(d) < 0.1, u * (d - series), d - log(x / a));
}

/// `x^a e^-x / a!`. For large `a`, the big terms of Stirling's series (5.11.1) cancel beforehand.
Value leading_term(Value a, Value x, Value shortfall) {
  const Value r = 1 / (a * a);
  const Value rest =
      (1.0 / 12 - r * (1.0 / 360 - r * (1.0 / 1260 - r * (1.0 / 1680 - r / 1188)))) / a;
  return select(a < 10, exp(a * log(x) - x - unary("chlo.lgamma", a + 1)),
                exp(-a * shortfall - rest) * rsqrt(2 * pi * a));
}

/// Runs `step(n, state)` for n = 1, 2, ... on the `wanted` elements, until it stops changing the
/// first member of their state, which is returned.
Value converged(Values state, Value wanted,
                const std::function<Values(Value, const Values&)>& step) {
  const DType dtype = state[0].dtype();
  const double tolerance = dtype == DType::f64 ? 0x1p-52 : 0x1p-23;
  constexpr int most_steps = 20000;
  return while_loop(
      joined(std::move(state), {wanted, constant(1, dtype)}),
      [&](const Values& now) {
        return any(now[now.size() - 2], all_axes(wanted)) & (now.back() < most_steps);
      },
      [&](const Values& now) {
        const Value going = now[now.size() - 2];
        Values next = step(now.back(), now);
        next[0] = select(going, next[0], now[0]);
        return joined(next, {abs(next[0] - now[0]) > tolerance * abs(next[0]), now.back() + 1});
      })[0];
}

/// P over the leading term (8.7.1), for `x` below `a + 1`.
Value by_series(Value a, Value x, Value wanted) {
  return converged({full_like(x, 1), full_like(x, 1)}, wanted, [&](Value n, const Values& now) {
    const Value term = now[1] * x / (a + n);
    return Values{now[0] + term, term};
  });
}

/// Q over the leading term, for larger `x`: Legendre's continued fraction, by Lentz's method.
Value by_fraction(Value a, Value x, Value wanted) {
  const Value first = x - a + 1;
  const auto step = [&](Value n, const Values& now) {
    const Value numerator = n * (a - n);
    const Value lower = 1 / (first + 2 * n + numerator * now[1]);
    const Value upper = first + 2 * n + numerator / now[2];
    return Values{now[0] * lower * upper, lower, upper};
  };
  return converged({a / first, 1 / first, full_like(x, infinity)}, wanted, step);
}

/// Q for `sign` 1 and P for -1, by the first term of Temme's expansion for large `a` (8.12.3-8).
Value by_expansion(Value a, Value d, Value shortfall, double sign) {
  const Value eta = copy_sign(sqrt(2 * shortfall), d);
  const Value weight =
      select(abs(d) < 0.01, -1.0 / 3 + eta * (1.0 / 12 - eta * (2.0 / 135)), 1 / d - 1 / eta);
  return 0.5 * unary("chlo.erfc", sign * eta * sqrt(0.5 * a)) +
         sign * weight * exp(-a * shortfall) * rsqrt(2 * pi * a);
}

template <bool Upper>
Value incomplete_gamma(Value a, Value x) {
  const Shape shape = broadcast_shapes(a.shape(), x.shape());
  a = broadcast_to(a, shape);
  x = broadcast_to(x, shape);
  const Value none = eq(x, 0) | eq(a, infinity);
  const Value whole = eq(a, 0) | eq(x / a, infinity) | eq(x, infinity);
  // As on the CPU, a limit that one argument settles holds even if the other is NaN.
  const Value unknown = (is_nan(a) | is_nan(x)) & ~(none | eq(x, infinity));
  const Value undefined = (a < 0) | (x < 0) | (none & whole) | unknown;
  const Value large = a > (a.dtype() == DType::f64 ? 1e6 : 1e3);
  const Value iterated = ~(none | whole | undefined | large);

  const Value d = (x - a) / a;
  const Value shortfall = deficit(a, x, d);
  const Value below = x < a + 1;
  const Value part =
      leading_term(a, x, shortfall) *
      select(below, by_series(a, x, iterated & below), by_fraction(a, x, iterated & ~below));
  const Value ordinary = select(large, by_expansion(a, d, shortfall, Upper ? 1 : -1),
                                select(eq(below, Upper), 1 - part, part));
  return select(undefined, not_a_number,
                select(none | whole, cast(Upper ? none : whole, a.dtype()), ordinary));
}

constexpr BinaryOp binary_ops[] = {
    {"igamma", "default", floats, incomplete_gamma<false>},
    {"igammac", "default", floats, incomplete_gamma<true>},
};

const Register table{lowerings_of(binary_ops)};

}  // namespace
}  // namespace lazuli::lower
