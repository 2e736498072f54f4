#pragma once

#include "trace/signature.h"

namespace lazuli::trace {

/// Such as "aten::mm(f32[4,8], f32[8,2])", with the constants after the operands.
std::string describe(const Signature& signature);

/// Only those constants, each after ", ".
std::string constants_text(const Signature& signature);

}  // namespace lazuli::trace
