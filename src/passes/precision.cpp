#include <array>
#include "passes/passes.h"

namespace lazuli::passes {

void set_precision(Builder& program, Precision precision) {
  constexpr std::array names{"DEFAULT", "HIGH", "HIGHEST"};
  const std::string each =
      text("#stablehlo<precision ", names.at(static_cast<size_t>(precision)), '>');
  program.rewrite([&](Instruction& instruction) {
    if (instruction.opcode == "stablehlo.dot_general" ||
        instruction.opcode == "stablehlo.convolution")
      instruction.attributes.push_back({"precision_config", text('[', each, ", ", each, ']')});
    return Values();
  });
}

}  // namespace lazuli::passes
