// The largest elements of a row or of some columns, after multiplying by `sign`.
#pragma once

#include "cpu/kernels/simd/vector.h"

namespace lazuli::kernels {
namespace {

inline Integers is_nan(Vector x) { return x != x; }  // NOLINT(misc-redundant-expression)
inline Integers beats(Vector x, Vector best) { return (x > best) | is_nan(x); }

inline float largest(const float* x, int64_t count, float sign) {
  constexpr int ways = 4;
  Vector bests[ways];
  for (Vector& best : bests) best = splat(-__builtin_inff());
  Integers has_nan{};
  const auto meet = [&](Vector& best, Vector next) {
    best = best > next ? best : next;
    has_nan |= is_nan(next);
  };
  int64_t done = 0;
  for (; done + ways * lanes <= count; done += ways * lanes) {
#pragma GCC unroll 4
    for (int i = 0; i < ways; ++i) meet(bests[i], load(x + done + i * lanes) * sign);
  }
  Vector best = bests[0];
  for (int i = 1; i < ways; ++i) meet(best, bests[i]);
  for_each_vector(count - done, [&](int64_t i, auto access) {
    meet(best, access.keep(access.load(x + done + i) * sign, -__builtin_inff()));
  });
  best = has_nan ? splat(__builtin_nanf("")) : best;
#pragma GCC unroll 4
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    Vector other;
#pragma GCC unroll 16
    for (int i = 0; i < lanes; ++i) other[i] = best[i ^ distance];
    best = beats(other, best) ? other : best;
  }
  return best[0];
}

inline int64_t find_extreme(const float* x, int64_t count, float extreme) {
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    const Vector next = load(x + i);
    if (total((next == extreme) | is_nan(next) ? splat(1) : Vector{}) != 0) break;
  }
  while (i + 1 < count && x[i] != extreme && !__builtin_isnan(x[i])) ++i;
  return i;
}

inline void column_extremes(const Matrix& matrix, int64_t rows, int64_t columns, float sign,
                            float* extremes, int32_t* positions) {
  constexpr int32_t at_once = 8;
  const float* const x = matrix.data;
  const int64_t stride = matrix.row_stride;
  auto* const places = reinterpret_cast<float*>(positions);
  for (int64_t first = 0; first < rows; first += at_once) {
    const int64_t end = first + at_once < rows ? first + at_once : rows;
    for_each_vector(columns, [&](int64_t j, auto access) {
      Vector best = access.load((first == 0 ? x : extremes) + j) * sign;
      Integers place = first == 0 ? Integers{} : (Integers)access.load(places + j);
      for (int64_t i = first; i < end; ++i) {
        const Vector next = access.load(x + i * stride + j) * sign;
        const Integers wins = ~(next <= best) & ~is_nan(best);
        best = wins ? next : best;
        place = wins ? Integers{} + static_cast<int32_t>(i) : place;
      }
      access.store(extremes + j, best * sign);
      access.store(places + j, (Vector)place);
    });
  }
}

inline void choose_maxima(const float* image, int64_t channels, const int32_t* window,
                          int64_t count, float* maxima, int32_t* indices) {
  for_each_vector(channels, [&](int64_t j, auto access) {
    Vector best = access.load(image + window[0] * channels + j);
    Integers places = Integers{} + window[0];
    for (int64_t i = 1; i < count; ++i) {
      const Vector next = access.load(image + window[i] * channels + j);
      const Integers wins = beats(next, best);
      best = wins ? next : best;
      places = wins ? Integers{} + window[i] : places;
    }
    access.store(maxima + j, best);
    access.store(reinterpret_cast<float*>(indices) + j, (Vector)places);
  });
}

}  // namespace
}  // namespace lazuli::kernels
