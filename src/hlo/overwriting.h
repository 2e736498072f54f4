// XLA writes an update into an array while it is still computing that update. It notices if the
// update reads the array itself, but not if a reshape lies between the two, and then reads elements
// that it has already overwritten.
#pragma once

#include "hlo/value.h"

namespace lazuli::hlo {

/// `update`, behind a barrier if it may read elements of `x` other than those that it replaces.
/// `starts` is its corner in `x`, or empty if that is not known.
Value safe_to_write(Value update, Value x, const Values& starts = {});

}  // namespace lazuli::hlo
