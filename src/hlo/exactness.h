// XLA and LLVM rewrite arithmetic as if floats were real numbers. These rewrites keep them from it.
#pragma once

#include "hlo/value.h"

namespace lazuli::hlo {

/// Hides the pairs of instructions that XLA would merge, such as `log(exp(x))` and `a / b / c`, and
/// the products that would be fused into an addition. Each instruction then rounds and overflows by
/// itself, and gives the same bits in every fusion that repeats it.
Values keep_arithmetic_as_written(Values results);

/// Extends the CPU compiler's own `exp`, `log` and `rsqrt`, which know only normal numbers.
Values reach_subnormals(Values results);

}  // namespace lazuli::hlo
