// Updates in place that our kernels make better than XLA does on the CPU.
#pragma once

#include "hlo/value.h"

namespace lazuli::hlo {

/// Gives the elementwise updates that end a program, an optimizer's above all, to one call of
/// cpu/kernels/formula.h. XLA would compile a loop for each result, which is half the work of compiling
/// a training step, and would pass over the memory once for each.
///
/// `replaced[i]` is the parameter whose memory `results[i]` takes over, or undefined.
Values gather_updates(Values results, const Values& replaced);

/// `dynamic_update_slice`, for a large update that is computed from several parts of `x`, as in a
/// stencil; else undefined. XLA would copy each of those parts first.
Value paste_by_kernel(Value x, Value update, const Values& starts);

}  // namespace lazuli::hlo
