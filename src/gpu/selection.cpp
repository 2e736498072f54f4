#include "gpu/passes.h"
#include "hlo/reduction.h"

namespace lazuli::gpu {

void sort_for_large_top_k(Builder& program) {
  constexpr int64_t most_selected = 16;
  program.rewrite([](const Instruction& instruction) {
    if (instruction.opcode != "chlo.top_k" || instruction.integer("k") <= most_selected)
      return Values();
    const Value x = instruction.operands[0];
    if (x.dtype() != DType::f32) return Values();
    const int64_t last = x.rank() - 1;
    // In IEEE's total order, the NaNs with a sign come last.
    const Value bits = bitcast(x, DType::s32);
    const auto in_order = [](Value each) { return each ^ (each >> 31 & INT32_MAX); };
    const Values sorted = sorted_with_positions(in_order(bits), last, /*descending=*/true);
    const auto first = [&](Value each) { return narrow(each, last, 0, instruction.integer("k")); };
    return Values{bitcast(in_order(first(sorted[0])), x.dtype()),
                  cast(first(sorted[1]), DType::s32)};
  });
}

}  // namespace lazuli::gpu
