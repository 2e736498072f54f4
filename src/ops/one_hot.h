// Arrays that are zero but for one class of each sample.
#pragma once

#include "lower/lowering.h"

namespace lazuli::lower {

/// Whether each element along the last axis of an array of `shape` is the class that `classes`
/// names. Unlike a scatter, the comparison fuses with what reads it.
Value one_hot(Value classes, const Shape& shape);

/// `sum(x, axes, keep_dims)` with no pass over `x`, if that is `select(one_hot(...), amounts, 0)`
/// with the classes along `axes` and an amount for each sample. Otherwise undefined.
Value sum_of_one_hot(Value x, const Ints& axes);

}  // namespace lazuli::lower
