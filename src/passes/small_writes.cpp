#include "passes/small_writes.h"
#include "hlo/movement.h"
#include "passes/passes.h"

namespace lazuli::passes {
namespace {

Value without_reshape(Value x) {
  return x.instruction().opcode == "stablehlo.reshape" ? x.instruction().operands[0] : x;
}

bool is_same(Value a, Value b) {
  return &without_reshape(a).instruction() == &without_reshape(b).instruction();
}

Values guard_the_indices(const Instruction& choice) {
  if (choice.opcode != "stablehlo.select" || !is_broadcast(choice.operands[0])) return {};
  const Value condition = choice.operands[0].instruction().operands[0];
  const Value written = without_reshape(choice.operands[1]);
  if (condition.count() != 1 || written.instruction().opcode != "stablehlo.scatter") return {};
  Instruction scatter = written.instruction();
  if (!is_same(scatter.operands[0], choice.operands[2]) ||
      !is_small_write(scatter.operands[0], scatter.operands[2])) {
    return {};
  }
  // A scatter skips an index that lies outside.
  scatter.operands[1] = select(reshape(condition, {}), scatter.operands[1], -1);
  return {reshape(emit(std::move(scatter))[0], choice.types[0].shape)};
}

}  // namespace

bool is_small_write(Value array, Value update) {
  constexpr int64_t large = 1 << 16;
  const int64_t count = array.count().bound();
  if (count < large || 8 * update.count().bound() > count) return false;
  while (true) {
    const Instruction& source = without_reshape(array).instruction();
    if (source.opcode != "stablehlo.dynamic_update_slice" && source.opcode != "stablehlo.scatter")
      return source.opcode == opcode::argument || source.opcode == "stablehlo.custom_call";
    array = source.operands[0];
  }
}

void keep_writes_small(Builder& program) { program.rewrite(guard_the_indices); }

}  // namespace lazuli::passes
