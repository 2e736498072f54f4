// Loops, branches and calls out of the program.
#pragma once

#include "hlo/elementwise.h"

namespace lazuli::hlo {

/// Runs `body` on the state while `condition` holds. The state keeps its types.
Values while_loop(const Values& state, const std::function<Value(const Values&)>& condition,
                  const std::function<Values(const Values&)>& body);
/// Runs `body(i, state)` for each s64 `i` below `count`.
Values for_loop(Dim count, const Values& state,
                const std::function<Values(Value, const Values&)>& body);
Values conditional(Value condition, const std::function<Values()>& if_true,
                   const std::function<Values()>& if_false);

/// The same values, with nothing fused, merged or moved across this point.
Values optimization_barrier(const Values& values);

/// Calls the FFI handler `target`, whose attributes are s64 scalars. Arrays are row-major.
Values ffi_call(std::string_view target, const Values& operands, std::vector<Type> results,
                const std::vector<std::pair<std::string_view, int64_t>>& attributes);

}  // namespace lazuli::hlo
