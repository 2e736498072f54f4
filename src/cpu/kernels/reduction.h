// Sums and extremes along the middle axis of dense arrays [outer, length, inner].
#pragma once

#include "cpu/kernels/routines.h"
#include "cpu/kernels/work.h"

namespace lazuli::kernels {

struct Reduction {
  int64_t outer = 1, length = 1, inner = 1;
};

/// Tells which of the Terms a call passes.
struct Sum {
  Reduction sizes;
  int64_t a_centered = 0, is_product = 0, b_centered = 0;
};

/// The centres are [outer, inner].
void sum(const Reduction& how, const Terms& terms, float* result, const Team& team);

/// For any type, by combining halves. `x` is overwritten; its elements have so many `bytes`.
void fold(const Reduction& how, ElementFunction combine, int64_t bytes, std::byte* x,
          std::byte* result);

struct Extremes {
  Reduction sizes;
  int64_t smallest = 0, with_positions = 0;
};

/// NaN counts as the extreme at both ends. `positions` needs its room even if it is not wanted.
void extremes(const Extremes& how, const float* x, float* found, int32_t* positions,
              const Team& team);

}  // namespace lazuli::kernels
