#include <algorithm>
#include <set>
#include <span>

#include "hlo/control.h"
#include "passes/passes.h"

namespace lazuli::passes {
namespace {

bool is_constant(Value x) { return x.instruction().opcode == opcode::constant; }
int64_t integer_of(Value constant) { return constant.instruction().elements[0].integer(); }

bool is_same_start(Value a, Value b) {
  if (is_constant(a) && is_constant(b)) return integer_of(a) == integer_of(b);
  return &a.instruction() == &b.instruction();
}

bool takes_window_at(const Instruction& source, const Values& starts) {
  if (source.opcode == "stablehlo.dynamic_slice")
    return std::ranges::equal(std::span(source.operands).subspan(1), starts, is_same_start);
  const auto is_at = [](Value start, int64_t i) {
    return is_constant(start) && integer_of(start) == i;
  };
  return source.opcode == "stablehlo.slice" &&
         std::ranges::all_of(source.ints("strides"), [](int64_t step) { return step == 1; }) &&
         std::ranges::equal(starts, source.ints("start_indices"), is_at);
}

/// Whether each element of `result` follows from the one at its own place in `operand`.
bool keeps_places(Value result, Value operand) {
  const Instruction& source = result.instruction();
  if (source.opcode == "stablehlo.reshape") return true;
  return source.is_elementwise && operand.shape() == result.shape();
}

bool is_never_fused(const Instruction& source) {
  return source.opcode == opcode::result || source.opcode == "stablehlo.custom_call" ||
         source.opcode == "stablehlo.optimization_barrier" ||
         source.opcode == "stablehlo.convolution" || source.opcode == "stablehlo.dot_general";
}

Value without_reshape(Value x) {
  return x.instruction().opcode == "stablehlo.reshape" ? x.instruction().operands[0] : x;
}

/// Any array as large as `x` counts, as XLA merges those that are computed alike.
bool may_read_elsewhere(Value update, Value x, const Values& starts) {
  constexpr size_t most_looks = 256;
  std::set<std::pair<int64_t, bool>> seen;
  std::vector<std::pair<Value, bool>> open{{update, true}};  // and whether it is read in place
  while (!open.empty()) {
    const auto [value, in_place] = open.back();
    open.pop_back();
    const Instruction& source = value.instruction();
    if (!seen.emplace(source.id, in_place).second) continue;
    if (seen.size() > most_looks) return true;
    if (!in_place && value.dtype() == x.dtype() && value.count() == x.count()) return true;
    if (is_never_fused(source) || &source == &without_reshape(x).instruction()) continue;
    for (const Value operand : source.operands) {
      const bool is_window = operand.shape() == x.shape() && value.shape() == update.shape() &&
                             takes_window_at(source, starts);
      open.emplace_back(operand, in_place && (is_window || keeps_places(value, operand)));
    }
  }
  return false;
}

Values protect(Instruction& write) {
  Values& operands = write.operands;
  const auto guard = [&](Value& update, const Values& starts) {
    if (may_read_elsewhere(update, operands[0], starts)) update = optimization_barrier({update})[0];
  };
  if (write.opcode == "stablehlo.dynamic_update_slice") {
    guard(operands[1], {operands.begin() + 2, operands.end()});
  } else if (write.opcode == "stablehlo.scatter" && operands[1].count() == operands[1].dim(-1) &&
             operands[2].count() != operands[0].count()) {
    guard(operands[2], {});  // XLA makes a dynamic_update_slice of a scatter to one place
  }
  return {};
}

}  // namespace

void protect_overwrites(Builder& program) { program.rewrite(protect); }

}  // namespace lazuli::passes
