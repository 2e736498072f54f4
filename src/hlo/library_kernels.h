// Calls of the kernels in cpu/kernels/library.h. Each gives an undefined value where it does not suit.
#pragma once

#include "hlo/contraction.h"

namespace lazuli::hlo {

/// The elementwise instruction `opcode`, on operands of one shape.
Value function_by_library(std::string_view opcode, const Values& operands);
Value dot_by_library(Value a, Value b, const DotAxes& axes, const Shape& shape);

}  // namespace lazuli::hlo
