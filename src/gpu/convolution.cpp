#include "hlo/layers/convolution.h"

#include "gpu/passes.h"

namespace lazuli::gpu {

void multiply_out_integer_convolutions(Builder& program) {
  program.rewrite([](const Instruction& instruction) {
    const auto* how = instruction.as<Convolve>();
    if (how == nullptr || how->gives == Convolve::Gives::weight_gradient ||
        !is_integer(instruction.types[0].dtype))
      return Values();
    return Values{how->by_products(instruction.operands[0], instruction.operands[1])};
  });
}

}  // namespace lazuli::gpu
