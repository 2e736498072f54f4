// The transforms of Winograd's F(2 x 2, 3 x 3). See cpu/kernels/winograd.cpp.
#pragma once

#include "cpu/kernels/simd/vector.h"

namespace lazuli::kernels {
namespace {

template <int Length>
struct Line {
  Vector at[Length];
};

inline Line<4> spread_input(const Line<4>& x) {
  return {x.at[0] - x.at[2], x.at[1] + x.at[2], x.at[2] - x.at[1], x.at[1] - x.at[3]};
}

inline Line<4> spread_filter(const Line<3>& x) {
  const Vector ends = x.at[0] + x.at[2];
  return {x.at[0], (ends + x.at[1]) * 0.5F, (ends - x.at[1]) * 0.5F, x.at[2]};
}

inline Line<2> collect_output(const Line<4>& x) {
  return {x.at[0] + x.at[1] + x.at[2], x.at[1] - x.at[2] - x.at[3]};
}

/// The adjoint of `collect_output`.
inline Line<4> spread_output(const Line<2>& x) {
  return {x.at[0], x.at[0] + x.at[1], x.at[0] - x.at[1], -x.at[1]};
}

/// The adjoint of `spread_filter`.
inline Line<3> collect_filter(const Line<4>& x) {
  const Vector middle = (x.at[1] + x.at[2]) * 0.5F;
  return {x.at[0] + middle, (x.at[1] - x.at[2]) * 0.5F, middle + x.at[3]};
}

/// Applies `Along` to the rows of a square, and then to its columns.
template <int In, int Out, Line<Out> (*Along)(const Line<In>&)>
[[gnu::flatten]] bool transform(const float* const* from, float* const* to, int64_t count) {
  Vector zeros{};
  for_each_vector(count, [&](int64_t at, auto access) {
    Line<In> columns[Out];
#pragma GCC unroll 4
    for (int i = 0; i < In; ++i) {
      Line<In> row;
#pragma GCC unroll 4
      for (int j = 0; j < In; ++j) row.at[j] = access.load(from[i * In + j] + at);
      const Line<Out> changed = Along(row);
#pragma GCC unroll 4
      for (int j = 0; j < Out; ++j) columns[j].at[i] = changed.at[j];
    }
    Vector sum{};
#pragma GCC unroll 4
    for (int j = 0; j < Out; ++j) {
      const Line<Out> changed = Along(columns[j]);
#pragma GCC unroll 4
      for (int i = 0; i < Out; ++i) {
        access.store(to[i * Out + j] + at, changed.at[i]);
        sum += changed.at[i];
      }
    }
    if constexpr (Out < In) zeros += sum * 0.0F;
  });
  return total(zeros) == 0;
}

}  // namespace
}  // namespace lazuli::kernels
