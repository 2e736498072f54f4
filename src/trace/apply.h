#pragma once

#include <functional>

#include "trace/signature.h"

namespace lazuli::trace {

/// Makes the Value for a call's `index`th run-time number.
using NumberSource = std::function<hlo::Value(int64_t index, DType dtype, bool weak)>;

struct Applied {
  lower::Tensors results;                 // the new tensors
  std::vector<int32_t> written_operands;  // `out=` ones first
  lower::Tensors contents;                // of those operands, as the lowering gave them
};

/// Runs the lowering of the signature's op, inside the caller's Builder and Context.
/// `open` is the signature's, in terms of that Builder's counts.
Applied apply_lowering(const Signature& signature, const hlo::Values& operands,
                       const NumberSource& number, const OpenSizes* open = nullptr);

/// The operands that the op's schema lets it write, `out=` ones first.
std::vector<int32_t> writable_operands(const Signature& signature);

}  // namespace lazuli::trace
