#include "hlo/contraction.h"
#include "passes/passes.h"

namespace lazuli::passes {
namespace {

template <class... Kept>
void expand_all_but(Builder& program) {
  program.rewrite(
      [](const Instruction& instruction) {
        const bool stays = instruction.expand == nullptr || (... || instruction.as<Kept>());
        return stays ? Values() : instruction.expand(instruction);
      },
      Builder::Visits::new_ones_too);
}

}  // namespace

void expand_layers(Builder& program) {
  expand_all_but<Product, Sum, Extreme, RunningTotal, Sort>(program);
}

void expand_composites(Builder& program) { expand_all_but<>(program); }

}  // namespace lazuli::passes
