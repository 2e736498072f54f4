// Arrays that are zero but for one class of each sample.
#pragma once

#include "lower/lowering.h"

namespace lazuli::lower {

/// Whether each element along the last axis of an array of `shape` is the class that `classes`
/// names. Unlike a scatter, the comparison fuses with what reads it.
Value one_hot(Value classes, const Shape& shape);

}  // namespace lazuli::lower
