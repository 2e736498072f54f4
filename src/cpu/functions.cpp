#include <algorithm>
#include "cpu/calls.h"
#include "cpu/kernels/library.h"

namespace lazuli::cpu {
namespace {

bool is_scalar(Value x) { return is_broadcast(x) && x.instruction().operands[0].count() == 1; }

Values by_library(const Instruction& instruction) {
  if (!instruction.is_elementwise) return {};
  const std::string_view opcode = instruction.opcode;
  const Values& operands = instruction.operands;
  using kernels::Elementary;
  constexpr int64_t large = 1 << 11;  // a smaller array gains more from fusion
  const Value x = operands[0];
  const auto* found =
      std::ranges::find(Elementary::functions, opcode, &Elementary::Function::opcode);
  if (found == Elementary::functions.end() || x.count().bound() < large ||
      (x.dtype() != DType::f32 && x.dtype() != DType::f64) ||
      std::ranges::all_of(operands, is_scalar)) {
    return {};
  }
  if (opcode == "stablehlo.log" && x.dtype() == DType::f32) return {};  // XLA vectorises that one
  Elementary plan{found - Elementary::functions.begin(), x.count().bound(),
                  x.dtype() == DType::f64};
  if (!has_function(plan)) return {};
  Values given = operands;
  for (size_t i = 0; i < given.size(); ++i) {
    if (!is_scalar(given[i])) continue;
    plan.is_scalar.at(i) = 1;
    given[i] = given[i].instruction().operands[0];
  }
  return call("elementary", numbers_of(plan), given, {x.type()});
}

}  // namespace

void call_library_functions(Builder& program) { program.rewrite(by_library); }

}  // namespace lazuli::cpu
