#include "hlo/sinking.h"

#include <algorithm>

#include "hlo/movement.h"

namespace lazuli::hlo {
namespace {

bool is_transpose(Value x) { return x.instruction().opcode == "stablehlo.transpose"; }

/// Whether `x` is made from smaller arrays, and so costs the same in any order.
bool has_no_order(Value x, int depth = 4) {
  const Instruction& source = x.instruction();
  if (source.opcode == "stablehlo.broadcast_in_dim" || source.opcode == "stablehlo.iota")
    return true;
  return depth > 0 && !source.operands.empty() && source.regions.empty() &&
         std::ranges::all_of(source.operands, [&](Value operand) {
           return operand.shape() == x.shape() && has_no_order(operand, depth - 1);
         });
}

/// Each number's rank among the numbers.
Ints ranks(const Ints& numbers) {
  Ints order = range(std::ssize(numbers));
  std::ranges::sort(order, {}, [&](int64_t i) { return std::pair(numbers[i], i); });
  return inverse(order);
}

}  // namespace

Value Sunk::restore(Value result, const Ints& dropped) const {
  return transpose(result, ranks(axes(other_axes(std::ssize(permutation), dropped))));
}

std::optional<Sunk> sink_transpose(const Values& arrays) {
  if (std::ranges::none_of(arrays, is_transpose)) return std::nullopt;
  const auto leader = std::ranges::find_if(arrays, [](Value x) { return !has_no_order(x); });
  if (leader == arrays.end() || !is_transpose(*leader)) return std::nullopt;
  Sunk sunk{{}, leader->instruction().ints("permutation")};
  for (const Value& array : arrays)
    sunk.arrays.push_back(transpose(array, inverse(sunk.permutation)));
  return sunk;
}

// A reshape maps runs of old axes to runs of new ones. It can go first if each run of old axes is
// still a run before the transpose.
Value reshape_under_transpose(Value x, const Shape& shape) {
  if (!is_transpose(x) || x.empty()) return {};
  const Value source = x.instruction().operands[0];
  const Ints& permutation = x.instruction().ints("permutation");
  const Ints old_sizes = bounds(x.shape());
  const Ints new_sizes = bounds(shape);
  Ints old_axes = range(x.rank());
  std::erase_if(old_axes, [&](int64_t axis) { return old_sizes[axis] == 1; });
  const Ints places = ranks(pick(permutation, old_axes));

  Ints run_places;  // for each new axis, where its run starts before the transpose
  int64_t old_count = 1;
  int64_t new_count = 1;
  size_t next = 0;
  for (const int64_t size : new_sizes) {
    const bool starts_run = size > 1 && new_count == old_count;
    const int64_t previous = run_places.empty() ? -1 : run_places.back();
    run_places.push_back(starts_run ? places[next] : previous);
    if (starts_run) old_count *= old_sizes[old_axes[next++]];
    for (new_count *= size; old_count < new_count; old_count *= old_sizes[old_axes[next++]]) {
      if (places[next] != places[next - 1] + 1) return {};
    }
  }
  const Ints after = ranks(run_places);
  return transpose(reshape(source, pick(shape, inverse(after))), after);
}

}  // namespace lazuli::hlo
