// Bessel functions and Airy's. Each is split into its singular factors, which are
// elementary, and a smooth rest, which is fitted to the C++ library's function.
#include <array>
#include <cmath>

#include "ops/pointwise.h"

namespace lazuli::lower {
namespace {

using Precise = long double;
constexpr Precise pi = std::numbers::pi_v<Precise>;

/// `function(t)` for `t` from 0 to 1, as a Chebyshev series with the terms that `t`'s type needs.
Value fitted(Value t, const std::function<Precise(Precise)>& function) {
  constexpr int nodes = 28;
  std::array<Precise, nodes> weights{};
  for (int node = 0; node < nodes; ++node) {
    const Precise angle = pi * (node + 0.5L) / nodes;
    const Precise sample = function((1 + std::cos(angle)) / 2);
    for (int k = 0; k < nodes; ++k) weights[k] += 2 * sample * std::cos(k * angle) / nodes;
  }
  const Precise negligible = std::abs(weights[0]) * (t.dtype() == DType::f64 ? 2e-17L : 1e-8L);
  int last = nodes - 1;
  while (last > 1 && std::abs(weights[last]) < negligible) --last;

  const Value twice = 4 * t - 2;
  Value later = constant(0, t.dtype());
  Value sum = constant(static_cast<double>(weights[last]), t.dtype());
  for (int k = last - 1; k > 0; --k) {
    later = std::exchange(sum, twice * sum - later + static_cast<double>(weights[k]));
  }
  return 0.5 * twice * sum - later + static_cast<double>(weights[0] / 2);
}

/// `function(x)` for `|x|` up to `edge`. It is even, or odd if `odd` is 1.
Value near_zero(Value x, double edge, int odd, const std::function<Precise(Precise)>& function) {
  const Value even = fitted(x * x * (1 / (edge * edge)), [&](Precise t) {
    const Precise at = edge * std::sqrt(t);
    return function(at) / std::pow(at, odd);
  });
  return odd == 1 ? x * even : even;
}

/// `function(x)` from `edge` on, where it falls as `1 / sqrt(x)`.
Value far_out(Value x, double edge, const std::function<Precise(Precise)>& function) {
  return rsqrt(x) *
         fitted(edge / x, [&](Precise t) { return function(edge / t) * std::sqrt(edge / t); });
}

template <int Order>
Value with_parity(Value at_magnitude, Value x) {
  return Order == 0 ? at_magnitude : select(x < 0, -at_magnitude, at_magnitude);
}

template <int Order>
Value scaled_i(Value x) {
  const auto exact = [](Precise at) { return std::cyl_bessel_il(Order, at) * std::exp(-at); };
  const Value size = abs(x);
  Value near = fitted(size / 8, [&](Precise t) { return exact(8 * t) / std::pow(8 * t, Order); });
  if (Order == 1) near = near * size;
  return with_parity<Order>(select(size <= 8, near, far_out(size, 8, exact)), x);
}

template <int Order>
Value bessel_i(Value x) {
  return scaled_i<Order>(x) * exp(abs(x));
}

/// A function of the second kind near 0: `weight * log(x) * first(x)`, plus a smooth rest that is
/// divided by `x` for the order 1.
template <int Order>
Value singular(Value x, double edge, Precise weight, Precise (*first)(Precise, Precise),
               Precise (*second)(Precise, Precise)) {
  const Value factor =
      near_zero(x, edge, Order, [&](Precise at) { return weight * first(Order, at); });
  const Value rest = near_zero(x, edge, 0, [&](Precise at) {
    return (second(Order, at) - weight * std::log(at) * first(Order, at)) * std::pow(at, Order);
  });
  if (Order == 0) return factor * log(x) + rest;
  return select(eq(x, 0), 0, factor * log(x)) + rest / abs(x);
}

template <int Order, bool Scaled>
Value bessel_k(Value x) {
  const Value near =
      singular<Order>(x, 2, Order == 0 ? -1 : 1, std::cyl_bessel_il, std::cyl_bessel_kl);
  const Value far =
      far_out(x, 2, [](Precise at) { return std::cyl_bessel_kl(Order, at) * std::exp(at); });
  return Scaled ? select(x <= 2, near * exp(x), far) : select(x <= 2, near, far * exp(-x));
}

/// Where the oscillating functions go over to their form for large arguments.
constexpr double wave_edge = 5;

/// For large `x`, J is `a cos x + b sin x` and Y is `a sin x - b cos x`, with smooth `a` and `b`.
Value wave(Precise order, Value x, Value times_a, Value times_b) {
  const auto amplitude = [&](Precise turn) {
    return far_out(x, wave_edge, [=](Precise at) {
      return std::cyl_bessel_jl(order, at) * std::cos(at + turn) +
             std::cyl_neumannl(order, at) * std::sin(at + turn);
    });
  };
  return amplitude(0) * times_a + amplitude(-pi / 2) * times_b;
}

template <int Order>
Value bessel_j(Value x) {
  const Value size = abs(x);
  const Value near =
      near_zero(x, wave_edge, Order, [](Precise at) { return std::cyl_bessel_jl(Order, at); });
  return select(size <= wave_edge, near,
                with_parity<Order>(wave(Order, size, cos(size), sin(size)), x));
}

template <int Order>
Value bessel_y(Value x) {
  return select(x <= wave_edge,
                singular<Order>(x, wave_edge, 2 / pi, std::cyl_bessel_jl, std::cyl_neumannl),
                wave(Order, x, sin(x), -cos(x)));
}

/// Ai is a Bessel function of the order 1/3 of `phase`, K on the right and J and Y on the left.
Value airy(Value x) {
  constexpr Precise third = 1.0L / 3;
  constexpr Precise sqrt3 = std::numbers::sqrt3_v<Precise>;
  const auto exact = [](Precise at) {
    const Precise root = std::sqrt(std::abs(at));
    const Precise phase = 2 * third * std::abs(at) * root;
    if (at > 0) return root * std::cyl_bessel_kl(third, phase) / (pi * sqrt3);
    return root * (std::cyl_bessel_jl(third, phase) - std::cyl_neumannl(third, phase) / sqrt3) / 2;
  };
  const Value root = sqrt(abs(x));
  const Value phase = 2.0 / 3 * abs(x) * root;
  const Value middle = fitted((x + 3.9) / 6, [&](Precise t) { return exact(6 * t - 3.9L); });
  const Value right = exp(-phase) * far_out(phase, 2, [](Precise at) {
                        return std::cyl_bessel_kl(third, at) * std::exp(at) / (pi * sqrt3);
                      });
  constexpr double mix = std::numbers::inv_sqrt3;
  const Value left =
      0.5 * wave(third, phase, cos(phase) - mix * sin(phase), sin(phase) + mix * cos(phase));
  return select(x < -3.9, root * left, select(x > 2.1, root * right, middle));
}

Value spherical_j0(Value x) { return select(eq(x, 0), 1, select(is_infinite(x), 0, sin(x) / x)); }

/// The CPU's J, Y and Ai have only six or seven right digits, so its doubles can come from it
/// alone.
constexpr Domain as_single{Domain::of(DType::f32).types, true};

constexpr UnaryOp unary_ops[] = {
    {"i0", as_floats, bessel_i<0>},
    {"special_i1", as_floats, bessel_i<1>},
    {"special_i0e", as_floats, scaled_i<0>},
    {"special_i1e", as_floats, scaled_i<1>},
    {"special_modified_bessel_i0", as_wide_floats, bessel_i<0>},
    {"special_modified_bessel_i1", as_wide_floats, bessel_i<1>},
    {"special_modified_bessel_k0", as_wide_floats, bessel_k<0, false>},
    {"special_modified_bessel_k1", as_wide_floats, bessel_k<1, false>},
    {"special_scaled_modified_bessel_k0", as_wide_floats, bessel_k<0, true>},
    {"special_scaled_modified_bessel_k1", as_wide_floats, bessel_k<1, true>},
    {"special_bessel_j0", as_single, bessel_j<0>},
    {"special_bessel_j1", as_single, bessel_j<1>},
    {"special_bessel_y0", as_single, bessel_y<0>},
    {"special_bessel_y1", as_single, bessel_y<1>},
    {"special_airy_ai", as_single, airy},
    {"special_spherical_bessel_j0", as_wide_floats, spherical_j0},
};

const Register table{lowerings_of(unary_ops)};

}  // namespace
}  // namespace lazuli::lower
