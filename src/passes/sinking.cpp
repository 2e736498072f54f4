#include <algorithm>
#include <optional>
#include "hlo/layers/rows.h"
#include "passes/passes.h"

namespace lazuli::passes {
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

/// Of a broadcast, it transposes only what is spread.
Value transposed(Value x, const Ints& permutation) {
  const Value result = transpose(x, permutation);
  if (!is_transpose(result) || !is_broadcast(result.instruction().operands[0])) return result;
  const Instruction& spread = result.instruction().operands[0].instruction();
  Ints axes =
      pick(inverse(result.instruction().ints("permutation")), spread.ints("broadcast_dimensions"));
  const Value small = transpose(spread.operands[0], inverse(ranks(axes)));
  std::ranges::sort(axes);
  return broadcast_in_dim(small, result.shape(), axes);
}

/// Arrays with the same transpose taken off each.
struct Sunk {
  Values arrays;
  Ints permutation;  // axis `i` of an original is axis `permutation[i]` here

  Ints axes(const Ints& original) const {
    Ints moved = pick(permutation, original);
    std::ranges::sort(moved);
    return moved;
  }
  /// A list with an entry for each original axis, in the order of the axes here.
  template <class T>
  std::vector<T> arrange(const std::vector<T>& per_axis) const {
    return pick(per_axis, inverse(permutation));
  }
  /// Puts the transpose back, on results that lack the original axes `dropped`.
  Values restore(Values results, const Ints& dropped = {}) const {
    const Ints order = ranks(pick(permutation, other_axes(std::ssize(permutation), dropped)));
    for (Value& result : results) result = transposed(result, order);
    return results;
  }
};

/// Null unless the first array whose order matters is a transpose. The arrays have one rank.
std::optional<Sunk> take_off_transpose(const Values& arrays) {
  if (std::ranges::none_of(arrays, is_transpose)) return std::nullopt;
  const auto leader = std::ranges::find_if(arrays, [](Value x) { return !has_no_order(x); });
  if (leader == arrays.end() || !is_transpose(*leader)) return std::nullopt;
  Sunk sunk{{}, leader->instruction().ints("permutation")};
  for (const Value& array : arrays)
    sunk.arrays.push_back(transposed(array, inverse(sunk.permutation)));
  return sunk;
}

Value reshaped(Value x, const Shape& shape);

/// A reshape maps runs of old axes to runs of new ones. It can go first if each run of old axes is
/// still a run before the transpose. Otherwise this gives an undefined value.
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
  return transposed(reshaped(source, pick(shape, inverse(after))), after);
}

Value reshaped(Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  if (x.instruction().opcode == "stablehlo.reshape")
    return reshaped(x.instruction().operands[0], shape);
  const Value sunk = reshape_under_transpose(x, shape);
  return sunk.defined() ? sunk : reshape(x, shape);
}

Values past_elementwise(const Instruction& instruction, const Sunk& sunk) {
  Instruction copy = instruction;
  copy.operands = sunk.arrays;
  copy.types[0].shape = sunk.arrays[0].shape();
  return sunk.restore(emit(std::move(copy)));
}

Values past_reduce(const Instruction& instruction, const Sunk& sunk) {
  const Ints& original = instruction.ints("dimensions");
  const Ints axes = sunk.axes(original);
  const Value x = sunk.arrays[0];
  Instruction copy = instruction;
  copy.operands[0] = x;
  copy.types[0].shape = pick(x.shape(), other_axes(x.rank(), axes));
  copy.attributes = {{"dimensions", axes}};
  return sunk.restore(emit(std::move(copy)), original);
}

Values past_composite(const Instruction& instruction, const Sunk& sunk) {
  const Value x = sunk.arrays[0];
  if (const auto* how = instruction.as<Sum>())
    return sunk.restore({sum(x, sunk.axes(how->axes))}, how->axes);
  if (const auto* how = instruction.as<Extreme>()) {
    const Ints axes = sunk.axes(how->axes);
    if (how->with_position)
      return sunk.restore(extreme_and_position(x, axes[0], how->end), how->axes);
    return sunk.restore({how->end == End::largest ? max(x, axes) : min(x, axes)}, how->axes);
  }
  if (const auto* how = instruction.as<RunningTotal>())
    return sunk.restore({(how->multiplies ? cumprod : cumsum)(x, sunk.permutation[how->axis])});
  const Softmax& how = *instruction.as<Softmax>();
  const auto [peak, total, shares] = exponentials(x, sunk.axes(how.axes), how.with_shares);
  return sunk.restore(how.with_shares ? Values{peak, total, shares} : Values{peak, total});
}

/// For the instructions whose first operand is their only array.
Values past_one_array(const Instruction& instruction) {
  const std::string_view name = instruction.opcode;
  const bool is_reduction = name == Sum::name || name == Extreme::name ||
                            name == RunningTotal::name || name == Softmax::name;
  const bool is_reduce = name == "stablehlo.reduce" && instruction.types.size() == 1;
  if (!is_reduction && !is_reduce && name != "stablehlo.slice" && name != "stablehlo.pad" &&
      name != "stablehlo.reverse") {
    return {};
  }
  const std::optional<Sunk> sunk = take_off_transpose({instruction.operands[0]});
  if (!sunk) return {};
  if (is_reduction) return past_composite(instruction, *sunk);
  if (is_reduce) return past_reduce(instruction, *sunk);
  const Value x = sunk->arrays[0];
  const auto arranged = [&](std::string_view list) {
    return sunk->arrange(instruction.ints(list));
  };
  if (name == "stablehlo.slice") {
    return sunk->restore({slice(x, arranged("start_indices"),
                                sunk->arrange(instruction.types[0].shape), arranged("strides"))});
  }
  if (name == "stablehlo.pad") {
    return sunk->restore({pad(x, instruction.operands[1], arranged("edge_padding_low"),
                              arranged("edge_padding_high"), arranged("interior_padding"))});
  }
  return sunk->restore({reverse(x, sunk->axes(instruction.ints("dimensions")))});
}

Values sink(const Instruction& instruction) {
  const std::string_view name = instruction.opcode;
  const Values& operands = instruction.operands;
  if (name == "stablehlo.transpose")
    return {transposed(operands[0], instruction.ints("permutation"))};
  if (name == "stablehlo.reshape") return {reshaped(operands[0], instruction.types[0].shape)};
  if (name == "stablehlo.broadcast_in_dim" && is_broadcast(operands[0])) {
    return {broadcast_in_dim(operands[0], instruction.types[0].shape,
                             instruction.ints("broadcast_dimensions"))};
  }
  if (!instruction.is_elementwise && name != "stablehlo.concatenate")
    return past_one_array(instruction);
  const std::optional<Sunk> sunk = take_off_transpose(operands);
  if (!sunk) return {};
  if (instruction.is_elementwise) return past_elementwise(instruction, *sunk);
  return sunk->restore({concat(sunk->arrays, sunk->permutation[instruction.integer("dimension")])});
}

}  // namespace

void sink_transposes(Builder& program) { program.rewrite(sink); }

}  // namespace lazuli::passes
