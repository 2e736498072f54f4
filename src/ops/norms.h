#pragma once

#include "lower/lowering.h"

namespace lazuli::lower {

/// The `p`-norm over `axes`, in the real type that `x` computes in.
Value p_norm(Value x, double p, const Ints& axes, bool keep_dims = false);

}  // namespace lazuli::lower
