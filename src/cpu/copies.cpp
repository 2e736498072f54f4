#include <algorithm>
#include <set>
#include "cpu/calls.h"
#include "cpu/placement.h"
#include "hlo/elementwise.h"
#include "hlo/indexing.h"
#include "passes/small_writes.h"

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

Value pasted(Value x, Value update, Value starts) {
  return call_in_place("paste", {byte_size(x.dtype())}, {x, update, starts}, {0})[0];
}

Values paste(const Instruction& instruction) {
  if (instruction.opcode != "stablehlo.dynamic_update_slice") return {};
  const Value x = instruction.operands[0];
  const Value update = instruction.operands[1];
  const Values starts(instruction.operands.begin() + 2, instruction.operands.end());
  const auto is_fixed = [](Value start) { return start.instruction().opcode == opcode::constant; };
  const bool is_stencil = update.count().bound() >= large && update.size(-1) >= long_row &&
                          std::ranges::all_of(starts, is_fixed) && reads_several_parts(update, x);
  if (!is_stencil && !passes::is_small_write(x, update)) return {};
  return {pasted(x, update, cast(stack(starts, 0), DType::s64))};
}

/// XLA makes an update of a scatter that overwrites one place.
Values paste_scattered(const Instruction& scatter) {
  if (scatter.opcode != "stablehlo.scatter") return {};
  const Value x = scatter.operands[0];
  const Value place = scatter.operands[1];
  const Region& combiner = scatter.regions[0];
  const auto* indexing = scatter.as<Indexing>();
  if (indexing == nullptr || place.count() != place.dim(-1) ||
      &combiner.results[0].instruction() != &combiner.arguments[1].instruction() ||
      !passes::is_small_write(x, scatter.operands[2])) {
    return {};
  }
  Values starts(x.rank(), constant(0, DType::s64));
  Shape shape = x.shape();
  Value is_inside = constant(true, DType::pred);
  for (int64_t i = 0; i < std::ssize(indexing->axes); ++i) {
    const int64_t axis = indexing->axes[i];
    starts[axis] = cast(take(flatten(place), 0, i), DType::s64);
    shape[axis] = 1;
    is_inside = is_inside & (starts[axis] >= 0) & (starts[axis] < x.size(axis));
  }
  const Value update =
      select(is_inside, reshape(scatter.operands[2], shape), dynamic_slice(x, starts, shape));
  return {pasted(x, update, stack(starts, 0))};
}

}  // namespace

void call_join_kernel(Builder& program) { program.rewrite(join); }
void call_paste_kernel(Builder& program) {
  program.rewrite(paste);
  program.rewrite(paste_scattered);
}

}  // namespace lazuli::cpu
