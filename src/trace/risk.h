// What a signature can tell of whether its calls fail on their values.
#pragma once

#include "trace/signature.h"

namespace lazuli::trace {

/// Sets `risk` and `demands` from the checks that its lowering made of `operands`.
void note_checks(Signature& signature, const std::vector<lower::Check>& checks,
                 const hlo::Values& operands);

/// What `Signature::positions` is to be.
int64_t positions_of(const Signature& signature);

/// Whether it waits for other replicas. That fails only if one of them does.
bool is_collective(const Signature& signature);

}  // namespace lazuli::trace
