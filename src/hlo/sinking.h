// Moving transposes past the instructions that do not care about the order of axes, so that they
// meet and cancel. That is how a network stays channels-last from one convolution to the next.
// XLA moves few transposes itself, and on the CPU each one that is left is a copy.
#pragma once

#include <optional>

#include "hlo/value.h"

namespace lazuli::hlo {

/// Arrays with the same transpose taken off each.
struct Sunk {
  Values arrays;
  Ints permutation;  // axis `i` of an original is axis `permutation[i]` here

  Ints axes(const Ints& original) const { return pick(permutation, original); }
  /// A list with an entry for each original axis, in the order of the axes here.
  template <class T>
  std::vector<T> arrange(const std::vector<T>& per_axis) const {
    return pick(per_axis, inverse(permutation));
  }
  /// Puts the transpose back, on a result that lacks the original axes `dropped`.
  Value restore(Value result, const Ints& dropped = {}) const;
};

/// Null unless the first array whose order matters is a transpose. The arrays have one rank.
std::optional<Sunk> sink_transpose(const Values& arrays);

/// `x` reshaped, if it is a transpose that can come after the reshape; else undefined.
Value reshape_under_transpose(Value x, const Shape& shape);

}  // namespace lazuli::hlo
