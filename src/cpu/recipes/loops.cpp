// The elementwise instructions between arrays in memory become one loop.
#include <algorithm>
#include <numeric>
#include <utility>

#include "cpu/recipes/operations.h"
#include "cpu/recipes/writer.h"

namespace lazuli::cpu {
namespace {

using kernels::Loop;

Loop::Access access_to(const Array& array, int64_t value = 0) {
  Loop::Access access{array.place, array.offset, byte_size(array.dtype), {}, value};
  std::ranges::copy(array.strides, access.strides.begin());
  return access;
}

}  // namespace

bool RecipeWriter::is_computed_in_loops(Value x) {
  return x.instruction().is_elementwise && !is_view(x.instruction()) && !note(x).array;
}

// Goals that share an instruction or an operand share a loop, as an optimizer's updates of one
// parameter do. So each is read before any is overwritten.
std::vector<std::vector<RecipeWriter::Goal>> RecipeWriter::grouped(const std::vector<Goal>& goals) {
  if (goals.size() == 1) return {goals};
  Ints leaders(goals.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto leader_of = [&](int64_t goal) {
    while (leaders[goal] != goal) goal = leaders[goal];
    return goal;
  };
  for (int64_t i = 0; i < std::ssize(goals); ++i) {
    if (!is_computed_in_loops(goals[i].value)) continue;
    for (Values open{goals[i].value}; !open.empty();) {
      const Value x = open.back();
      open.pop_back();
      const bool is_inside = is_computed_in_loops(x);
      if (!is_inside && x.instruction().opcode != opcode::argument) continue;
      if (const int64_t other = note(x).group; other >= 0) {
        const auto [first, second] = std::minmax({leader_of(other), leader_of(i)});
        leaders[second] = first;
        continue;
      }
      note(x).group = i;
      if (is_inside) open = joined(std::move(open), x.instruction().operands);
    }
  }
  std::vector<std::vector<Goal>> groups(goals.size());
  for (int64_t i = 0; i < std::ssize(goals); ++i) groups[leader_of(i)].push_back(goals[i]);
  std::erase_if(groups, [](const std::vector<Goal>& group) { return group.empty(); });
  return groups;
}

void RecipeWriter::collect(Value x, Values& loads, Values& lines, int64_t loop) {
  x = resolved(x);
  if (std::exchange(note(x).loop, loop) == loop) return;
  if (!is_computed_in_loops(x)) return loads.push_back(x);
  for (const Value operand : x.instruction().operands) collect(operand, loads, lines, loop);
  lines.push_back(x);
}

void RecipeWriter::add_loop(const std::vector<Goal>& goals) {
  Values loads;
  Values lines;
  const int64_t number = loop_count_++;
  for (const Goal& goal : goals) collect(goal.value, loads, lines, number);
  const Ints& sizes = goals[0].to.sizes;
  require(std::ssize(sizes) <= Loop::most_axes &&
              std::ssize(loads) + std::ssize(lines) <= Loop::most_values,
          "a loop that is not too large");
  // These may add loops of their own, so nothing is numbered before they are done.
  std::vector<Array> arrays;
  arrays.reserve(loads.size());
  for (const Value load : loads) arrays.push_back(array_of(load));

  Loop loop{.rank = std::ssize(sizes)};
  std::ranges::copy(sizes, loop.sizes.begin());
  for (size_t i = 0; i < loads.size(); ++i) {
    read(arrays[i]);
    for (const Goal& goal : goals) {
      require(goal.to.place == 0 || arrays[i].place != goal.to.place ||
                  arrays[i].coincides_with(goal.to),
              "reading what is overwritten only in its own place");
    }
    note(loads[i]).value = std::ssize(loop.loads);
    loop.loads.push_back(access_to(arrays[i]));
  }
  for (const Value x : lines) {
    note(x).value = std::ssize(loop.loads) + std::ssize(loop.lines);
    Loop::Line& line = loop.lines.emplace_back(function_for(x.instruction()));
    require(line.function != nullptr, "an operation that loops know");
    std::ranges::transform(x.instruction().operands, line.operands.begin(),
                           [&](Value operand) { return note(resolved(operand)).value; });
  }
  for (const Goal& goal : goals) {
    overwrite(goal.to);
    loop.stores.push_back(access_to(goal.to, note(resolved(goal.value)).value));
  }
  loop.simplify();
  recipe_.steps.emplace_back(std::move(loop));
}

}  // namespace lazuli::cpu
