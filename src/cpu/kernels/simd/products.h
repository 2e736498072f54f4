// Products that are summed in registers.
#pragma once

#include "cpu/kernels/simd/vector.h"

namespace lazuli::kernels {
namespace {

constexpr int panel_width = panel_vectors * lanes;

/// One panel of a strip. `last` reads and writes the last of its vectors.
template <int Height, int Vectors, bool Fetches, class Last>
[[gnu::always_inline]] inline void multiply_tile(const Strip& strip, const float* panel,
                                                 int64_t column, Last last) {
  const auto read = [&](const float* row, int j) {
    return j + 1 < Vectors ? load(row + j * lanes) : last.load(row + j * lanes);
  };
  Vector sums[Height][Vectors];
#pragma GCC unroll 8
  for (int i = 0; i < Height; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < Vectors; ++j) {
      sums[i][j] = Vector{};
      __builtin_prefetch(strip.c[i] + column + j * lanes);
    }
  }
  const int64_t a_step = strip.a_step;
  const int64_t b_step = strip.b_step;
  const int64_t upcoming_step = strip.upcoming_step;
  for (int64_t s = 0; s < strip.segment_count; ++s) {
    const Segment& segment = strip.segments[s];
    const float* b = panel + segment.b;
    int64_t at = segment.a;
    const char* upcoming = strip.upcoming;
#pragma GCC unroll 2
    for (int64_t left = segment.depth; left > 0; --left, at += a_step, b += b_step) {
      if constexpr (Fetches) __builtin_prefetch(upcoming += upcoming_step, 0, 2);
      Vector row[Vectors];
#pragma GCC unroll 4
      for (int j = 0; j < Vectors; ++j) row[j] = read(b, j);
#pragma GCC unroll 8
      for (int i = 0; i < Height; ++i) {
        const Vector factor = splat(strip.a[i][at]);
#pragma GCC unroll 4
        for (int j = 0; j < Vectors; ++j) sums[i][j] += factor * row[j];
      }
    }
  }
  const bool accumulate = strip.accumulate;
#pragma GCC unroll 8
  for (int i = 0; i < Height; ++i) {
    float* c = strip.c[i] + column;
#pragma GCC unroll 4
    for (int j = 0; j < Vectors; ++j) {
      const Vector sum = accumulate ? sums[i][j] + read(c, j) : sums[i][j];
      j + 1 < Vectors ? store(c + j * lanes, sum) : last.store(c + j * lanes, sum);
    }
  }
}

template <int Height, bool Fetches = false>
[[gnu::noinline]] void multiply_rows(const Strip& strip) {
  const float* panel = strip.b;
  int64_t column = 0;
  for (; column + panel_width <= strip.columns; column += panel_width) {
    multiply_tile<Height, panel_vectors, Fetches>(strip, panel, column, Whole());
    panel += strip.panel_stride;
  }
  const int left = static_cast<int>(strip.columns - column);
  if (left == 0) return;
  with_constant<panel_vectors>((left + lanes - 1) / lanes, [&](auto vectors) {
    constexpr int count = decltype(vectors)::value;
    if constexpr (Fetches) {
      multiply_tile<Height, count, true>(strip, panel, column, Whole());
    } else {
      multiply_tile<Height, count, false>(strip, panel, column, Part{left - (count - 1) * lanes});
    }
  });
}

inline void multiply(const Strip& strip) {
  if (strip.upcoming != nullptr && strip.rows == strip_height && strip.columns % lanes == 0)
    return multiply_rows<strip_height, true>(strip);
  with_constant<strip_height>(strip.rows,
                              [&](auto rows) { multiply_rows<decltype(rows)::value>(strip); });
}

inline void multiply_channels(const Strip& strip) {
  with_constant<strip_height>(strip.rows, [&](auto rows) {
    constexpr int height = decltype(rows)::value;
    for_each_vector(strip.columns, [&](int64_t j, auto access) {
      Vector sums[height] = {};
      for (int64_t s = 0; s < strip.segment_count; ++s) {
        const Vector weight = access.load(strip.b + strip.segments[s].b + j);
        const int64_t at = strip.segments[s].a + j;
#pragma GCC unroll 8
        for (int i = 0; i < height; ++i) sums[i] += access.load(strip.a[i] + at) * weight;
      }
#pragma GCC unroll 8
      for (int i = 0; i < height; ++i) access.store(strip.c[i] + j, sums[i]);
    });
  });
}

inline void correlate_channels(const Strip& strip, float* sums) {
  with_constant<strip_height>(strip.rows, [&](auto rows) {
    constexpr int height = decltype(rows)::value;
    for_each_vector(strip.columns, [&](int64_t j, auto access) {
      Vector factors[height];
#pragma GCC unroll 8
      for (int i = 0; i < height; ++i) factors[i] = access.load(strip.c[i] + j);
      for (int64_t s = 0; s < strip.segment_count; ++s) {
        const int64_t at = strip.segments[s].a + j;
        Vector sum{};
#pragma GCC unroll 8
        for (int i = 0; i < height; ++i) sum += access.load(strip.a[i] + at) * factors[i];
        float* to = sums + strip.segments[s].b + j;
        access.store(to, access.load(to) + sum);
      }
    });
  });
}

template <int Height, int Width>
[[gnu::noinline]] void dot_tile(const float* a, int64_t a_stride, const float* b, int64_t b_stride,
                                float* c, int64_t c_stride, int64_t c_step, int64_t depth,
                                bool accumulate) {
  Vector sums[Height][Width];
#pragma GCC unroll 16
  for (int i = 0; i < Height * Width; ++i) sums[i / Width][i % Width] = Vector{};
  for_each_vector(depth, [&](int64_t k, auto access) __attribute__((always_inline)) {
    Vector rows[Height];
#pragma GCC unroll 4
    for (int i = 0; i < Height; ++i) rows[i] = access.load(a + i * a_stride + k);
#pragma GCC unroll 8
    for (int j = 0; j < Width; ++j) {
      Vector column = access.load(b + j * b_stride + k);
      asm("" : "+v"(column));  // or it is loaded again for each row
#pragma GCC unroll 4
      for (int i = 0; i < Height; ++i) sums[i][j] += rows[i] * column;
    }
  });
#pragma GCC unroll 16
  for (int i = 0; i < Height * Width; ++i) {
    float& to = c[i / Width * c_stride + i % Width * c_step];
    to = total(sums[i / Width][i % Width]) + (accumulate ? to : 0);
  }
}

inline void dot_products(const Matrix& a, const Matrix& b, const Rows& c, int64_t rows,
                         int64_t columns, int64_t depth, bool accumulate) {
  constexpr int most_rows = 3;
  constexpr int most_columns = 4;
  // One row waits for memory, which comes fastest in several streams that lie far apart.
  constexpr int streams = 8;
  const int64_t apart = rows == 1 ? columns / streams : 0;
  for (int64_t j = 0; j < apart; ++j) {
    dot_tile<1, streams>(a.data, 0, b.data + j * b.column_stride, apart * b.column_stride,
                         c.data + j, 0, apart, depth, accumulate);
  }
  for (int64_t j = apart * streams; j < columns; j += most_columns) {
    for (int64_t i = 0; i < rows; i += most_rows) {
      with_constant<most_rows>(rows - i, [&](auto height) {
        with_constant<most_columns>(columns - j, [&](auto width) {
          dot_tile<decltype(height)::value, decltype(width)::value>(
              a.data + i * a.row_stride, a.row_stride, b.data + j * b.column_stride,
              b.column_stride, c.data + i * c.stride + j, c.stride, 1, depth, accumulate);
        });
      });
    }
  }
}

}  // namespace
}  // namespace lazuli::kernels
