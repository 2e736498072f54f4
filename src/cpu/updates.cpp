#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <unordered_map>

#include "cpu/calls.h"
#include "cpu/kernels/formula.h"

namespace lazuli::cpu {
namespace {

using kernels::Formula;
using kernels::Line;

/// With fewer, XLA's loops compile quickly enough, and fuse with what comes before them.
constexpr size_t fewest_updates = 4;

int64_t id_of(Value x) { return x.instruction().id; }

std::optional<Line::Operation> operation_of(Value x) {
  static const std::map<std::string_view, Line::Operation> operations{
      {"stablehlo.add", Line::add},           {"stablehlo.subtract", Line::subtract},
      {"stablehlo.multiply", Line::multiply}, {"stablehlo.divide", Line::divide},
      {"stablehlo.negate", Line::negate},     {"stablehlo.abs", Line::absolute},
      {"stablehlo.sqrt", Line::square_root},  {"stablehlo.select", Line::choose}};
  const Instruction& source = x.instruction();
  if (source.operands.empty() || source.operands.back().dtype() != DType::f32) return std::nullopt;
  if (x.rank() == 0 && compares(x, Comparison::lt)) return Line::less;
  const auto found = operations.find(source.opcode);
  return found == operations.end() ? std::nullopt : std::optional(found->second);
}

Value without_broadcast(Value x) {
  const Instruction& source = x.instruction();
  return source.opcode == "stablehlo.broadcast_in_dim" && source.operands[0].rank() == 0
             ? source.operands[0]
             : x;
}

/// Adds what `x` is computed from, and then `x`. False if no formula holds them.
bool add_terms(Value x, Values& terms, std::set<int64_t>& met) {
  x = without_broadcast(x);
  if (!met.insert(id_of(x)).second) return true;
  if (std::ssize(met) > Formula::most_lines || (x.dtype() != DType::f32 && x.rank() > 0))
    return false;
  const auto add = [&](Value operand) { return add_terms(operand, terms, met); };
  if (operation_of(x) && !std::ranges::all_of(x.instruction().operands, add)) return false;
  terms.push_back(x);
  return true;
}

/// Each after its operands; null if no formula holds them.
std::optional<Values> terms_behind(const Values& roots) {
  Values terms;
  std::set<int64_t> met;
  const auto add = [&](Value root) { return add_terms(root, terms, met); };
  return std::ranges::all_of(roots, add) ? std::optional(terms) : std::nullopt;
}

/// The positions of the updates, in groups that share arrays.
std::map<size_t, Ints> group_updates(const Values& results, const Values& replaced) {
  std::vector<size_t> leader(results.size());
  std::iota(leader.begin(), leader.end(), 0);
  const auto find = [&](size_t i) {
    while (leader[i] != i) i = leader[i] = leader[leader[i]];
    return i;
  };
  Ints updates;
  std::unordered_map<int64_t, size_t> first_user;
  for (size_t i = 0; i < results.size(); ++i) {
    if (!replaced[i].defined() || results[i].rank() == 0 || results[i].empty() ||
        !operation_of(results[i]))
      continue;
    const auto terms = terms_behind({results[i]});
    if (!terms || std::ranges::count(*terms, id_of(replaced[i]), id_of) == 0) continue;
    updates.push_back(static_cast<int64_t>(i));
    for (const Value& term : *terms) {
      if (term.rank() > 0)
        leader[find(first_user.try_emplace(id_of(term), i).first->second)] = find(i);
    }
  }
  std::map<size_t, Ints> groups;
  for (const int64_t update : updates) groups[find(update)].push_back(update);
  return groups;
}

class UpdateCall {
 public:
  /// Leaves out a group that is too long, or in which two results are one value.
  void add(const Values& results, const Values& replaced, const Ints& group) {
    const auto terms = terms_behind(pick(results, group));
    std::map<int64_t, int64_t> stored;
    for (const int64_t i : group)
      stored.emplace(id_of(results[i]), std::ssize(positions_) + std::ssize(stored));
    if (!terms || stored.size() != group.size()) return;

    append(Formula{product(bounds(results[group[0]].shape())), std::ssize(*terms)});
    std::map<int64_t, int64_t> lines;
    for (const Value& x : *terms) {
      const int64_t id = id_of(x);
      Line term = term_for(x, lines);
      term.is_uniform = x.rank() == 0 ? 1 : 0;
      if (stored.contains(id)) term.result = stored[id];
      append(term);
      lines.emplace(id, std::ssize(lines));
    }
    for (const int64_t i : group) {
      overwritten_.push_back(operand_for(replaced[i]));
      positions_.push_back(i);
    }
  }

  void replace(Values& results) {
    if (positions_.size() < fewest_updates) return;
    operands_[0] = numbers_.empty() ? constant(0, DType::f32)
                                    : emit(opcode::number, {}, {DType::f32, {numbers_.size()}},
                                           {{"numbers", numbers_}});
    const Values updated = call_in_place("formulas", plan_, operands_, overwritten_);
    for (size_t i = 0; i < updated.size(); ++i) results[positions_[i]] = updated[i];
  }

 private:
  template <class Record>
  void append(const Record& record) {
    for (const int64_t word : std::bit_cast<std::array<int64_t, sizeof record / 8>>(record))
      plan_.push_back(word);
  }

  int64_t operand_for(Value x) {
    const auto [entry, is_new] = operand_indices_.try_emplace(id_of(x), std::ssize(operands_));
    if (is_new) operands_.push_back(cast(x, DType::f32));
    return entry->second;
  }

  Line term_for(Value x, const std::map<int64_t, int64_t>& lines) {
    const Instruction& source = x.instruction();
    if (const auto operation = operation_of(x)) {
      const auto line = [&](size_t i) {
        return i < source.operands.size() ? lines.at(id_of(without_broadcast(source.operands[i])))
                                          : 0;
      };
      return {*operation, line(0), line(1), line(2)};
    }
    if (x.rank() > 0) return {Line::array, operand_for(x)};
    if (x.dtype() == DType::f32 && source.opcode == opcode::constant) {
      return {Line::constant,
              std::bit_cast<uint32_t>(static_cast<float>(source.elements[0].real()))};
    }
    if (x.dtype() != DType::f32 || source.opcode != opcode::number)
      return {Line::element, operand_for(x)};
    numbers_.push_back(source.index);
    return {Line::element, 0, std::ssize(numbers_) - 1};
  }

  Values operands_{Value()};  // the run-time numbers come first, in one vector
  std::unordered_map<int64_t, int64_t> operand_indices_;
  Ints numbers_, plan_, positions_, overwritten_;
};

}  // namespace

void gather_updates(Builder& program) {
  Values& results = program.main().results;
  Values replaced(results.size());  // the parameter whose memory each result takes over
  for (const Value& parameter : program.main().arguments) {
    if (const auto* donation = parameter.instruction().as<Donation>())
      replaced[donation->result] = parameter;
  }
  UpdateCall call;
  for (const auto& [leader, group] : group_updates(results, replaced))
    call.add(results, replaced, group);
  call.replace(results);
}

}  // namespace lazuli::cpu
