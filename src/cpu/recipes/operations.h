#pragma once

#include "cpu/kernels/elements.h"
#include "hlo/value.h"

namespace lazuli::cpu {

/// What computes an elementwise instruction. Null if nothing does, or only slowly for its size.
kernels::ElementFunction function_for(const hlo::Instruction& instruction);
/// The same for the combiner of a reduction or a scatter, if that is one instruction.
kernels::ElementFunction function_for(const hlo::Region& combiner);
kernels::ElementFunction function_for(kernels::Operation operation, DType dtype);

}  // namespace lazuli::cpu
