#include <algorithm>
#include <set>
#include "cpu/calls.h"
#include "cpu/placement.h"
#include "hlo/elementwise.h"

namespace lazuli::cpu {
namespace {

constexpr int64_t large = 1 << 14;
constexpr int64_t long_row = 16;

Values join(const Instruction& instruction) {
  if (instruction.opcode != "stablehlo.concatenate") return {};
  const Values& parts = instruction.operands;
  const Ints sizes = bounds(instruction.types[0].shape);
  if (instruction.integer("dimension") != std::ssize(sizes) - 1 || product(sizes) < large ||
      sizes.back() < long_row * std::ssize(parts) || std::ranges::any_of(parts, &Value::empty)) {
    return {};
  }
  // The plan is described in cpu/kernels/paste.h.
  Ints plan{byte_size(parts[0].dtype())};
  Values storages;
  for (const Value& part : parts) {
    const Placement found = place_rows(part);
    plan = joined(joined(std::move(plan), {part.size(-1), found.offset}), found.strides);
    storages.push_back(found.storage);
  }
  return call("join", plan, storages, instruction.types);
}

int64_t origin_of(Value x) {
  const Instruction& source = x.instruction();
  return source.opcode == "stablehlo.reshape" ? source.operands[0].instruction().id : source.id;
}

/// Looks only as far back as XLA would fuse.
bool reads_several_parts(Value update, Value x) {
  constexpr size_t most_looks = 256;
  std::set<int64_t> seen;
  std::set<Ints> parts;
  for (Values open{update}; !open.empty() && seen.size() < most_looks;) {
    const Instruction& source = open.back().instruction();
    open.pop_back();
    if (!seen.insert(source.id).second) continue;
    if (source.opcode == "stablehlo.slice" && origin_of(source.operands[0]) == origin_of(x)) {
      parts.insert(source.ints("start_indices"));
    } else if (source.types.size() == 1 && product(source.types[0].shape) == update.count()) {
      open = joined(std::move(open), source.operands);
    }
  }
  return parts.size() > 1;
}

Values paste(const Instruction& instruction) {
  if (instruction.opcode != "stablehlo.dynamic_update_slice") return {};
  const Value x = instruction.operands[0];
  const Value update = instruction.operands[1];
  const Values starts(instruction.operands.begin() + 2, instruction.operands.end());
  const auto is_fixed = [](Value start) { return start.instruction().opcode == opcode::constant; };
  const bool is_stencil = update.count().bound() >= large && update.size(-1) >= long_row &&
                          std::ranges::all_of(starts, is_fixed) && reads_several_parts(update, x);
  if (!is_stencil && (!is_16_bit_float(x.dtype()) || x.count().bound() < large)) return {};
  return call_in_place("paste", {byte_size(x.dtype())},
                       {x, update, cast(stack(starts, 0), DType::s64)}, {0});
}

}  // namespace

void call_join_kernel(Builder& program) { program.rewrite(join); }
void call_paste_kernel(Builder& program) { program.rewrite(paste); }

}  // namespace lazuli::cpu
