// PyTorch's order of numbers, in which NaN is the largest and equal to itself.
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

inline Value sorts_before(Value a, Value b) {
  return is_floating(a.dtype()) ? ~(a >= b) & ~is_nan(a) : a < b;
}

/// An end of the order. A search for either ends at a NaN.
enum class End : uint8_t { smallest, largest };

/// Whether `a` is strictly nearer to `end` than `b`.
inline Value beats(End end, Value a, Value b) {
  if (!is_floating(a.dtype())) return end == End::largest ? a > b : a < b;
  return ~(end == End::largest ? a <= b : a >= b) & ~is_nan(b);
}

}  // namespace lazuli::lower
