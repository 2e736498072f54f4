#include "passes/passes.h"

namespace lazuli::passes {
namespace {

void fix(Instruction& instruction) {
  for (Type& type : instruction.types) {
    if (is_open(type.shape)) type.shape = shape_of(bounds(type.shape));
  }
}

}  // namespace

void fix_sizes(Builder& program) {
  program.rewrite([](Instruction& instruction) {
    fix(instruction);
    for (const Value& operand : instruction.operands) fix(operand.instruction());
    for (const Region& region : instruction.regions) {
      for (const Value& argument : region.arguments) fix(argument.instruction());
    }
    return instruction.opcode == opcode::relabel ? instruction.operands : Values();
  });
}

}  // namespace lazuli::passes
