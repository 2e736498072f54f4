// Scans and sorts along the middle axis of dense arrays [outer, length, inner].
#pragma once

#include "cpu/kernels/reduction.h"

namespace lazuli::kernels {

enum class Element : int64_t { f32, f64, s64 };

struct Scan {
  Reduction sizes;
  Element element{};
  int64_t multiplies = 0;  // or adds
};

/// Floats accumulate as doubles, as in PyTorch.
void scan(const Scan& how, const void* x, void* result, const Team& team);

struct Sort {
  int64_t rows = 1, length = 1;
  Element element{};
  int64_t descending = 0;
};

/// Stable. NaN is the largest, and the two zeros are equal.
void sort(const Sort& how, const void* x, void* sorted, int64_t* positions, const Team& team);

}  // namespace lazuli::kernels
