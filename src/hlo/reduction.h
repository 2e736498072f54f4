// Instructions that combine elements along axes.
#pragma once

#include "hlo/movement.h"

namespace lazuli::hlo {

/// Combines two tuples of scalars into one.
using TupleCombiner = std::function<Values(const Values&, const Values&)>;

/// Reduces arrays of one shape together. `identities` are scalars; no axes means no reduction.
Values reduce(const Values& arrays, const Values& identities, const Ints& axes,
              const TupleCombiner& combine);
Value reduce(Value x, Literal identity, const Ints& axes, bool keep_dims, const Combiner& combine);
/// Gives the result of a reduction its `axes` back, with size 1.
Value restore_axes(Value reduced, const Ints& axes);

inline constexpr bool keep_dims = true;

Value sum(Value x, const Ints& axes, bool keep_dims = false);
Value mean(Value x, const Ints& axes, bool keep_dims = false);
Value prod(Value x, const Ints& axes, bool keep_dims = false);
Value max(Value x, const Ints& axes, bool keep_dims = false);
Value min(Value x, const Ints& axes, bool keep_dims = false);
Value any(Value x, const Ints& axes, bool keep_dims = false);
Value all(Value x, const Ints& axes, bool keep_dims = false);
inline Ints all_axes(Value x) { return range(x.rank()); }

/// PyTorch's order of numbers, in which NaN is the largest and equal to itself.
Value sorts_before(Value a, Value b);
/// An end of that order. A search for either ends at a NaN.
enum class End : uint8_t { smallest, largest };
/// Whether `a` is strictly nearer to `end` than `b`.
Value beats(End end, Value a, Value b);
/// The extreme along `axis`, and its first position.
Values extreme_and_position(Value x, int64_t axis, End end);

/// The running combination along `axis`, each element included. `combine` has to be associative,
/// and is applied to whole arrays, earlier elements first.
Values scan(const Values& arrays, int64_t axis, const TupleCombiner& combine);
Value cumsum(Value x, int64_t axis);
Value cumprod(Value x, int64_t axis);

/// Sorts the arrays together, stably. `before` gets two tuples of scalars.
Values sort(const Values& arrays, int64_t axis,
            const std::function<Value(const Values&, const Values&)>& before);

/// The elements in PyTorch's order, stably, and the s64 position that each came from.
Values sorted_with_positions(Value x, int64_t axis, bool descending = false);

// The composites that these functions make. Each has one operand.

struct Sum {
  static constexpr std::string_view name = "lazuli.sum";
  Ints axes;
  Values expand(const Values& operands) const;
};

struct Extreme {
  static constexpr std::string_view name = "lazuli.extreme";
  Ints axes;
  End end{};
  bool with_position = false;
  Values expand(const Values& operands) const;
};

struct RunningTotal {
  static constexpr std::string_view name = "lazuli.running_total";
  int64_t axis = 0;
  bool multiplies = false;
  Values expand(const Values& operands) const;
};

struct Sort {
  static constexpr std::string_view name = "lazuli.sort";
  int64_t axis = 0;
  bool descending = false;
  Values expand(const Values& operands) const;
};

/// The `k` largest floats along the last axis, in IEEE's total order, and their s32 positions.
Values top_k(Value x, int64_t k);

/// A sliding window, with one entry for each axis that it slides over.
struct Window {
  Ints sizes, strides, low_padding, high_padding;
  Ints dilations;        // of the window; empty means 1
  Ints input_dilations;  // spreads the input out, as a transposed convolution does; empty means 1

  /// How many positions it takes along its `i`th axis.
  Dim positions(size_t i, Dim input) const;
  /// The attribute "padding".
  std::string padding() const;
  /// With the empty lists filled in.
  Window completed() const;
};

/// The window has an entry for every axis. Padding counts as the identity.
Values reduce_window(const Values& arrays, const Values& identities, const Window& window,
                     const TupleCombiner& combine);

}  // namespace lazuli::hlo
