#include "cpu/passes.h"
#include "hlo/control.h"
#include "hlo/movement.h"

namespace lazuli::cpu {
namespace {

Value reduce_like(const Instruction& original, Value x, const Ints& axes) {
  return emit({.opcode = original.opcode,
               .operands = {x, original.operands[1]},
               .types = {{x.dtype(), pick(x.shape(), other_axes(x.rank(), axes))}},
               .attributes = {{"dimensions", axes}},
               .regions = {copy_of(original.regions[0])}})[0];
}

Values in_stages(const Instruction& instruction) {
  constexpr int64_t least_elements = 1 << 15;
  constexpr int64_t longest_fused = 32;
  constexpr int64_t vector_lanes = 16;
  if (instruction.opcode != "stablehlo.reduce" || instruction.types.size() > 1) return {};
  const Ints& axes = instruction.ints("dimensions");
  const Ints sizes = bounds(instruction.operands[0].shape());
  const int64_t first = axes.front();
  const int64_t length = product(pick(sizes, axes));
  if (length <= longest_fused || product(sizes) < least_elements ||
      axes != range(first, axes.back() + 1)) {
    return {};
  }
  const Ints inner = pick(sizes, range(axes.back() + 1, std::ssize(sizes)));
  const int64_t lanes = product(inner) < vector_lanes ? vector_lanes : 1;
  for (const int64_t rows : {8, 7, 6, 5, 4}) {
    if (length % (rows * lanes) != 0) continue;
    const Ints split{length / (rows * lanes), rows, lanes};
    const Value x = reshape(instruction.operands[0],
                            shape_of(joined(joined(pick(sizes, range(first)), split), inner)));
    // Without the barrier, XLA would join the two stages again.
    const Value partial = optimization_barrier({reduce_like(instruction, x, {first + 1})})[0];
    return {reduce_like(instruction, partial, {first, first + 1})};
  }
  return {};
}

}  // namespace

void reduce_in_stages(Builder& program) { program.rewrite(in_stages); }

}  // namespace lazuli::cpu
