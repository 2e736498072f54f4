// Calls of the kernels that work along one axis. Each function gives nothing, or an undefined
// value, where XLA's own instructions have to serve or are the better choice.
#pragma once

#include "hlo/value.h"

namespace lazuli::hlo {

/// The running sums or products.
Value scan_by_kernel(Value x, int64_t axis, bool multiplies);
/// The elements in PyTorch's order, stably, and the s64 position that each came from.
Values sort_by_kernel(Value x, int64_t axis, bool descending);
/// The largest or smallest elements, and if wanted the first s64 position of each.
Values extremes_by_kernel(Value x, const Ints& axes, bool smallest, bool with_positions);
/// Along the last axis. Where XLA fuses that, it chooses a part for each element.
Value concat_by_kernel(const Values& parts, const Shape& shape);

}  // namespace lazuli::hlo
