#include <unordered_map>

#include "cpu/passes.h"
#include "hlo/control.h"

namespace lazuli::cpu {

void store_what_stencils_read(Builder& program) {
  std::unordered_map<const Instruction*, int64_t> sliced;  // elements
  const auto source_of = [](Value x) {
    const Instruction& made = x.instruction();
    return made.opcode == "stablehlo.reshape" ? &made.operands[0].instruction() : &made;
  };
  program.rewrite([&](const Instruction& instruction) {
    if (instruction.opcode == "stablehlo.slice")
      sliced[source_of(instruction.operands[0])] += product(instruction.types[0].shape).bound();
    return Values();
  });
  program.rewrite([&](const Instruction& instruction) {
    const auto found = sliced.find(&instruction);
    if (found == sliced.end() || !instruction.is_elementwise ||
        2 * found->second < 3 * product(instruction.types[0].shape).bound()) {
      return Values();
    }
    return optimization_barrier(emit(instruction));
  });
}

}  // namespace lazuli::cpu
