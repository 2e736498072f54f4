// Ops that have a lowering, but that PyTorch's own CPU kernel runs faster once they are large.
// `make bench ARGS='--only ops'` shows which.
#pragma once

#include "trace/signature.h"

namespace lazuli::compile {

/// Whether a program that may call the host should.
bool program_borrows_kernel(const trace::Signature& signature);

/// Whether the first tier should do without a recipe.
bool first_tier_borrows_kernel(const trace::Signature& signature);

}  // namespace lazuli::compile
