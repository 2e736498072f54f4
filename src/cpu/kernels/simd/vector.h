// The vector of the instruction set that this file is built for.
//
// All code in this folder has internal linkage and calls no inline function from outside it: the
// linker keeps one copy of such a function, and might keep the one that other processors cannot
// run.
#pragma once

#include <immintrin.h>

#include "cpu/kernels/routines.h"

namespace lazuli::kernels {
namespace {

#ifdef __AVX512F__
constexpr int lanes = 16;
constexpr int panel_vectors = 4;  // with `strip_height`, as many sums as the registers hold
#else
constexpr int lanes = 8;
constexpr int panel_vectors = 2;
#endif

using Vector = float __attribute__((vector_size(4 * lanes)));
using Integers = int32_t __attribute__((vector_size(4 * lanes)));

inline Vector splat(float x) { return x - Vector{}; }

inline Integers lane_numbers() {
  Integers numbers{};
  for (int i = 0; i < lanes; ++i) numbers[i] = i;
  return numbers;
}

/// Reads and writes whole vectors.
struct Whole {
  Vector load(const float* from) const {
    Vector x;
    __builtin_memcpy(&x, from, sizeof x);
    return x;
  }
  void store(float* to, Vector x) const { __builtin_memcpy(to, &x, sizeof x); }
  Vector keep(Vector x, float otherwise) const { return x; }
};

/// Reads and writes the first `count` lanes. The others read as 0.
struct Part {
  int count;

  Integers mask() const { return lane_numbers() < count; }
  Vector keep(Vector x, float otherwise) const { return mask() ? x : splat(otherwise); }
#ifdef __AVX512F__
  Vector load(const float* from) const { return _mm512_maskz_loadu_ps((1U << count) - 1, from); }
  void store(float* to, Vector x) const { _mm512_mask_storeu_ps(to, (1U << count) - 1, x); }
#else
  Vector load(const float* from) const { return _mm256_maskload_ps(from, (__m256i)mask()); }
  void store(float* to, Vector x) const { _mm256_maskstore_ps(to, (__m256i)mask(), x); }
#endif
};

inline Vector load(const float* from) { return Whole().load(from); }
inline void store(float* to, Vector x) { Whole().store(to, x); }

/// Calls `visit(position, Whole or Part)` along `count` elements.
template <class Visit>
[[gnu::always_inline]] inline void for_each_vector(int64_t count, const Visit& visit) {
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) visit(i, Whole());
  if (i < count) visit(i, Part{static_cast<int>(count - i)});
}

template <int Number>
struct Constant {
  static constexpr int value = Number;
};

/// Calls `visit(Constant<number>())`, for a number from 1 to `Most`.
template <int Most, class Visit>
[[gnu::always_inline]] inline void with_constant(int64_t number, const Visit& visit) {
  if constexpr (Most > 1) {
    if (number < Most) return with_constant<Most - 1>(number, visit);
  }
  visit(Constant<Most>());
}

inline float total(Vector x) {
  using Four = float __attribute__((vector_size(16)));
  Four parts[lanes / 4];
  __builtin_memcpy(parts, &x, sizeof x);
  for (int i = 1; i < lanes / 4; ++i) parts[0] += parts[i];
  return (parts[0][0] + parts[0][2]) + (parts[0][1] + parts[0][3]);
}

/// `x` times two to the `exponent`, a whole number from -252 to 254. It rounds only once.
inline Vector times_power_of_two(Vector x, Vector exponent) {
#ifdef __AVX512F__
  return _mm512_maskz_scalef_ps(0xFFFF, x, exponent);
#else
  const auto whole = (Integers)_mm256_cvtps_epi32(exponent);
  const Integers half = whole >> 1;
  return x * (Vector)((half + 127) << 23) * (Vector)((whole - half + 127) << 23);
#endif
}

/// Within a few ulp, from where it vanishes to where it overflows.
inline Vector exp(Vector x) {
  constexpr float rounder = 0x1.8p23F;  // adding it rounds to a whole number
  // Masked scores do not go through the product: an underflow is slow on some processors.
  const Integers vanishes = x < -104.0F;
  const Vector bounded = vanishes ? Vector{} : x > 89.0F ? splat(89) : x;
  const Vector twos = (bounded * 1.44269504F + rounder) - rounder;
  const Vector rest = (bounded - twos * 0.693359375F) + twos * 2.12194440e-4F;
  // Taylor's series, in pairs of terms that do not wait for each other.
  const Vector square = rest * rest;
  const Vector high =
      (rest * (1.0F / 5040) + 1.0F / 720) * square + (rest * (1.0F / 120) + 1.0F / 24);
  const Vector low = (rest * (1.0F / 6) + 0.5F) * square + rest;
  const Vector series = (high * (square * square) + low) + 1.0F;
  return vanishes ? Vector{} : times_power_of_two(series, twos);
}

inline Vector tanh(Vector x) {
  const Vector square = x * x;
  Vector series = square * (62.0F / 2835) - 17.0F / 315;
  series = series * square + 2.0F / 15;
  series = series * square - 1.0F / 3;
  // Near 0, the difference from 1 would lose digits.
  return square < 0.09F ? series * square * x + x : 1.0F - 2.0F / (exp(x + x) + 1.0F);
}

/// Within 3 ulp. The quotient is a minimax fit, up to where the function rounds to 1.
inline Vector erf(Vector x) {
  constexpr float end = 3.92F;
  const Vector s = x * x;
  Vector above = s * 2.30381891e-4F + 3.58116324e-3F;
  above = ((above * s + 5.14986664e-2F) * s + 0.189719766F) * s + 1.12837911F;
  Vector below = (s * -1.12210017e-7F + 2.31595441e-5F) * s + 1.0538213e-3F;
  below = (((below * s + 1.44266859e-2F) * s + 0.112800002F) * s + 0.501467168F) * s + 1.0F;
  const Vector quotient = x * above / below;
  const Vector bounded = quotient > 1 ? splat(1) : quotient < -1 ? splat(-1) : quotient;
  return x >= end ? splat(1) : x <= -end ? splat(-1) : bounded;
}

}  // namespace
}  // namespace lazuli::kernels
