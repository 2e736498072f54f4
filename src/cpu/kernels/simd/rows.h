// Copies, and loops along one row.
#pragma once

#include "cpu/kernels/simd/vector.h"

namespace lazuli::kernels {
namespace {

/// Four rows of eight elements, from eight columns that are `stride` apart.
inline void transpose_block(const float* from, int64_t stride, float* to, int64_t to_stride) {
  __m256 pairs[4];
  for (int i = 0; i < 4; ++i) {
    pairs[i] = _mm256_loadu2_m128(from + (i + 4) * stride, from + i * stride);
  }
  const __m256 low[] = {_mm256_unpacklo_ps(pairs[0], pairs[1]),
                        _mm256_unpacklo_ps(pairs[2], pairs[3])};
  const __m256 high[] = {_mm256_unpackhi_ps(pairs[0], pairs[1]),
                         _mm256_unpackhi_ps(pairs[2], pairs[3])};
  _mm256_storeu_ps(to, _mm256_shuffle_ps(low[0], low[1], 0x44));
  _mm256_storeu_ps(to + to_stride, _mm256_shuffle_ps(low[0], low[1], 0xEE));
  _mm256_storeu_ps(to + 2 * to_stride, _mm256_shuffle_ps(high[0], high[1], 0x44));
  _mm256_storeu_ps(to + 3 * to_stride, _mm256_shuffle_ps(high[0], high[1], 0xEE));
}

inline void copy(const Matrix& from, const Rows& to, int64_t rows, int64_t columns) {
  const auto [source, row_stride, column_stride] = from;
  const auto [target, stride] = to;
  if (column_stride == 1 && columns >= lanes) {
    for (int64_t i = 0; i < rows; ++i) {
      const float* row = source + i * row_stride;
      for (int64_t j = 0; j + lanes < columns; j += lanes) {
        Vector x = load(row + j);
        asm("" : "+v"(x));  // rows are short: a call of memcpy would cost more
        store(target + i * stride + j, x);
      }
      store(target + i * stride + columns - lanes, load(row + columns - lanes));
    }
  } else if (column_stride == 1) {
    const Part part{static_cast<int>(columns)};
    for (int64_t i = 0; i < rows; ++i)
      part.store(target + i * stride, part.load(source + i * row_stride));
  } else if (row_stride == 1 && rows >= 4 && columns >= 8) {
    // The last blocks overlap the ones before.
    for (int64_t next_column = 0; next_column < columns; next_column += 8) {
      const int64_t j = next_column + 8 <= columns ? next_column : columns - 8;
      for (int64_t next_row = 0; next_row < rows; next_row += 4) {
        const int64_t i = next_row + 4 <= rows ? next_row : rows - 4;
        transpose_block(source + i + j * column_stride, column_stride, target + i * stride + j,
                        stride);
      }
    }
  } else {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) {
        target[i * stride + j] = source[i * row_stride + j * column_stride];
      }
    }
  }
}

inline float exponentiate(const float* x, float* y, int64_t count, float shift) {
  Vector sum{};
  for_each_vector(count, [&](int64_t i, auto access) {
    const Vector power = exp(access.load(x + i) - shift);
    access.store(y + i, power);
    sum += access.keep(power, 0);
  });
  return total(sum);
}

inline void rescale(float* y, int64_t count, float shift, float factor, const float* x) {
  for_each_vector(count, [&](int64_t i, auto access) {
    const Vector scaled = (access.load(y + i) + shift) * factor;
    access.store(y + i, x != nullptr ? scaled * access.load(x + i) : scaled);
  });
}

inline void map(void* function, Stream a, Stream b, float* y, int64_t start, int64_t count) {
  // A function of one operand does not look at the register of the second.
  const auto apply = reinterpret_cast<Vector (*)(Vector, Vector)>(function);
  for_each_vector(count, [&](int64_t j, auto access) {
    const int64_t i = start + j;
    access.store(
        y + i, apply(access.load(a.data + (i & a.follows)), access.load(b.data + (i & b.follows))));
  });
}

inline void add(float* y, const float* x, int64_t count) {
  for_each_vector(count, [&](int64_t i, auto access) {
    access.store(y + i, access.load(y + i) + access.load(x + i));
  });
}

}  // namespace
}  // namespace lazuli::kernels
