// A composite is a heavy operation that stays one instruction until a pass has chosen how to
// compute it. Each has an expansion into plain StableHLO, for the targets that know nothing better.
#pragma once

#include "hlo/value.h"

namespace lazuli::hlo {

/// `Op` is a struct with the constants of the operation, a `name` for dumps, and a member
/// `Values expand(const Values& operands) const` that makes the results from simpler instructions.
/// That may run much later, so whatever could be declined has to be checked before.
///
/// With open sizes it is expanded at once, unless it says that it `keeps_padding_apart`.
template <class Op>
Values composite(Op op, Values operands, std::vector<Type> results) {
  if constexpr (!requires { Op::keeps_padding_apart; }) {
    for (const Value& operand : operands) {
      if (is_open(operand.shape())) return op.expand(operands);
    }
  }
  return emit(
      {.opcode = Op::name,
       .operands = std::move(operands),
       .types = std::move(results),
       .meaning = std::move(op),
       .expand = [](const Instruction& whole) { return whole.as<Op>()->expand(whole.operands); }});
}

}  // namespace lazuli::hlo
