#pragma once

#include "device/call.h"

namespace lazuli::device {

/// Cuts the graph, runs the CPU kernel on the operands' values, and moves what it gives to the
/// device. A faulty call raises the CPU's own error here, and changes nothing.
Returns run_immediately(const trace::Signature& signature, const Call& call,
                        std::span<c10::IValue> arguments);

/// Resizes an `out=` tensor as the CPU's kernels do, with their warning if it was not empty.
void resize_out(const at::Tensor& out, c10::IntArrayRef sizes, c10::IntArrayRef strides);

}  // namespace lazuli::device
