// What the ops that compare elements ask of their input.
#pragma once

#include "lower/lowering.h"

namespace lazuli::lower {

inline void require_ordered(Value x) {
  require(!is_complex(x.dtype()), "a type with an order");
  require_ordinary(x.dtype());
}

/// An open size is tested when the program runs.
inline void require_elements(const Dim& size, Raises raises) {
  require(size != 0, "elements to choose from");
  if (size.least() > 0) return;
  check(size_value(size, DType::s64) > 0, raises,
        "Expected the reduction dim to have non-zero size.");
}

}  // namespace lazuli::lower
