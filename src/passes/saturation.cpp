#include "hlo/elementwise.h"
#include "passes/passes.h"

namespace lazuli::passes {

void saturate_erf(Builder& program) {
  program.rewrite([](const Instruction& instruction) {
    if (instruction.opcode != "chlo.erf" || instruction.types[0].dtype == DType::f64)
      return Values();
    const Value x = instruction.operands[0];
    return Values{
        select(x > 3.8325, 1, select(x < -3.8325, constant(-1, x.dtype()), emit(instruction)[0]))};
  });
}

}  // namespace lazuli::passes
