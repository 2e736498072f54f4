// The classical orthogonal polynomials, with a degree for each element.
#include "ops/pointwise.h"

namespace lazuli::lower {
namespace {

/// Gives the polynomial of degree `k + 1` from those of degrees `k` and `k - 1`.
using Step = std::function<Value(Value k, Value current, Value previous)>;

/// The polynomial of degree 0 is 1, and those of negative degree are 0. Elements that are not
/// `wanted` get any value, and cost no steps.
Value by_recurrence(Value first, Value degree, Value wanted, const Step& step) {
  degree = select(degree < 0x1p63, degree, -1);  // as on the CPU; it would never be reached
  const Shape shape = broadcast_shapes(first.shape(), degree.shape());
  const auto unfinished = [&](const Values& now) {
    return (now[0] < cast(degree, DType::s64)) & wanted & ~is_nan(now[1]);
  };
  const Value last = while_loop(
      {constant(1, DType::s64), broadcast_to(first, shape), full(shape, 1, first.dtype())},
      [&](const Values& now) { return any(unfinished(now), range(std::ssize(shape))); },
      [&](const Values& now) {
        const Value next = step(cast(now[0], first.dtype()), now[1], now[2]);
        return Values{now[0] + 1, select(unfinished(now), next, now[1]), now[1]};
      })[1];
  return select(degree >= 1, last, cast(degree > -1, first.dtype()));
}

/// 1, or -1 for odd powers of a negative `x`.
Value sign_of_power(Value x, Value degree) {
  return select((x < 0) & ne(trunc(degree) % 2, 0), constant(-1, x.dtype()), 1);
}

/// The four kinds differ only at the degree 1, where they are `x + excess`.
Value chebyshev(Value x, Value excess, Value degree) {
  const Value n = trunc(degree);
  const Value angle = unary("chlo.acos", x);
  const Value closed_form = select(eq(abs(x), 1), sign_of_power(x, n) * (1 + n * x * excess),
                                   cos(n * angle) + excess * sin(n * angle) / sin(angle));
  const Value is_closed = (abs(x) <= 1) & (n > 8) & (n < 0x1p63);
  const auto step = [&](Value, Value current, Value previous) {
    return 2 * x * current - previous;
  };
  return select(is_closed, closed_form, by_recurrence(x + excess, n, ~is_closed, step));
}

Value chebyshev_t(Value x, Value n) { return chebyshev(x, full_like(x, 0), n); }
Value chebyshev_u(Value x, Value n) { return chebyshev(x, x, n); }
Value chebyshev_v(Value x, Value n) { return chebyshev(x, x - 1, n); }
Value chebyshev_w(Value x, Value n) { return chebyshev(x, x + 1, n); }

template <Value (*Polynomial)(Value, Value)>
Value shifted(Value x, Value n) {
  return Polynomial(2 * x - 1, n);
}

/// `Scale` is 2 for the physicists' polynomials and 1 for the probabilists'.
template <int Scale>
Value hermite(Value x, Value n) {
  const Value overflows = trunc(n) > (x.dtype() == DType::f64 ? 512 : 128);  // the CPU's limits
  const auto step = [&](Value k, Value current, Value previous) {
    return Scale * x * current - Scale * k * previous;
  };
  return select(overflows, not_a_number, by_recurrence(Scale * x, n, ~overflows, step));
}

Value laguerre(Value x, Value n) {
  return by_recurrence(1 - x, n, ne(x, 0), [&](Value k, Value current, Value previous) {
    return ((2 * k + (1 - x)) * current - k * previous) / (k + 1);
  });
}

Value legendre(Value x, Value n) {
  const Value at_an_end = eq(abs(x), 1) & (n >= 1);
  const auto step = [&](Value k, Value current, Value previous) {
    return ((2 * k + 1) * x * current - k * previous) / (k + 1);
  };
  return select(at_an_end, sign_of_power(x, n), by_recurrence(x, n, ~at_an_end, step));
}

constexpr BinaryOp row(const char* name, Value (*polynomial)(Value, Value)) {
  return {name, "default", as_wide_floats, polynomial};
}

constexpr BinaryOp polynomials[] = {
    row("special_chebyshev_polynomial_t", chebyshev_t),
    row("special_chebyshev_polynomial_u", chebyshev_u),
    row("special_chebyshev_polynomial_v", chebyshev_v),
    row("special_chebyshev_polynomial_w", chebyshev_w),
    row("special_shifted_chebyshev_polynomial_t", shifted<chebyshev_t>),
    row("special_shifted_chebyshev_polynomial_u", shifted<chebyshev_u>),
    row("special_shifted_chebyshev_polynomial_v", shifted<chebyshev_v>),
    row("special_shifted_chebyshev_polynomial_w", shifted<chebyshev_w>),
    row("special_hermite_polynomial_h", hermite<2>),
    row("special_hermite_polynomial_he", hermite<1>),
    row("special_laguerre_polynomial_l", laguerre),
    row("special_legendre_polynomial_p", legendre),
};

const Register table{lowerings_of(polynomials)};

}  // namespace
}  // namespace lazuli::lower
