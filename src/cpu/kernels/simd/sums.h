// Sums of elements, or of products of two, each perhaps less its centre.
#pragma once

#include "cpu/kernels/simd/vector.h"

namespace lazuli::kernels {
namespace {

template <bool IsProduct>
inline Vector term(const Terms& terms, int64_t at, auto access, Vector a_center, Vector b_center) {
  const Vector a = access.load(terms.a.data + at) - a_center;
  if constexpr (IsProduct) return a * (access.load(terms.b.data + at) - b_center);
  return a;
}

template <bool IsProduct>
[[gnu::always_inline]] inline float sum_row_of(const Terms& terms, int64_t count) {
  const Vector a_center = splat(terms.a.center != nullptr ? *terms.a.center : 0);
  const Vector b_center = splat(terms.b.center != nullptr ? *terms.b.center : 0);
  Vector sums[4] = {};
  int64_t done = 0;
  for (; done + 4 * lanes <= count; done += 4 * lanes) {
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      sums[i] += term<IsProduct>(terms, done + i * lanes, Whole(), a_center, b_center);
    }
  }
  for_each_vector(count - done, [&](int64_t i, auto access) {
    sums[0] += access.keep(term<IsProduct>(terms, done + i, access, a_center, b_center), 0);
  });
  return total((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

inline float sum_row(const Terms& terms, int64_t count) {
  return terms.b.data != nullptr ? sum_row_of<true>(terms, count) : sum_row_of<false>(terms, count);
}

inline void sum_rows(const Terms& terms, int64_t rows, int64_t length, float* sums) {
  const auto of_row = [=](Factor all, int64_t i) {
    return Factor{all.data + i * length, all.center != nullptr ? all.center + i : nullptr};
  };
  const auto [a, b] = terms;
  for (int64_t i = 0; i < rows; ++i) {
    sums[i] = b.data != nullptr ? sum_row_of<true>({of_row(a, i), of_row(b, i)}, length)
                                : sum_row_of<false>({of_row(a, i), {}}, length);
  }
}

template <bool IsProduct>
void sum_columns_of(Terms terms, int64_t rows, int64_t columns, int64_t stride, float* sums) {
  constexpr int64_t at_once = 8;
  for (int64_t first = 0; first < rows; first += at_once) {
    const int64_t end = first + at_once < rows ? first + at_once : rows;
    for_each_vector(columns, [&](int64_t j, auto access) {
      const Vector a_center =
          terms.a.center != nullptr ? access.load(terms.a.center + j) : Vector{};
      const Vector b_center =
          terms.b.center != nullptr ? access.load(terms.b.center + j) : Vector{};
      Vector sum{};
      for (int64_t i = first; i < end; ++i) {
        sum += term<IsProduct>(terms, i * stride + j, access, a_center, b_center);
      }
      access.store(sums + j, first == 0 ? sum : sum + access.load(sums + j));
    });
  }
}

inline void sum_columns(const Terms& terms, int64_t rows, int64_t columns, int64_t stride,
                        float* sums) {
  (terms.b.data != nullptr ? sum_columns_of<true> : sum_columns_of<false>)(terms, rows, columns,
                                                                           stride, sums);
}

}  // namespace
}  // namespace lazuli::kernels
