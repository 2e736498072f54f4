// The operations that loops are made of.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/dtype.h"

namespace lazuli::kernels {

enum class Operation : uint8_t {
  add,
  subtract,
  multiply,
  divide,
  negate,
  absolute,
  maximum,
  minimum,
  square_root,
  reciprocal_root,
  is_finite,
  bit_and,
  bit_or,
  bit_xor,
  bit_not,
  select,
  // In the order of hlo::Comparison.
  equal,
  unequal,
  less,
  less_or_equal,
  greater,
  greater_or_equal,
  // Vectorised only for f32.
  exp,
  tanh,
  logistic,
  erf,
  // Never vectorised.
  log,
  log1p,
  expm1,
  sine,
  cosine,
  power,
  floor,
  ceil,
};

/// On `count` elements that lie side by side. `to` may be an operand, but may not overlap one.
using ElementFunction = void (*)(void* to, const void* a, const void* b, const void* c,
                                 int64_t count);

/// Evenly spaced rows of evenly spaced elements. The steps count elements.
struct Grid {
  std::byte* data;
  int64_t row_step, step;
};

}  // namespace lazuli::kernels
