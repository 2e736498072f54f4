#include "hlo/updates.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <unordered_map>

#include "hlo/builder.h"
#include "hlo/host_kernels.h"
#include "cpu/kernels/formula.h"

namespace lazuli::hlo {
namespace {

using kernels::Formula;
using kernels::Line;

/// With fewer, XLA's loops compile quickly enough, and fuse with what comes before them.
constexpr size_t fewest_updates = 4;

int64_t id_of(Value x) { return x.instruction().id; }

/// Result `i` takes the memory of operand `overwritten[i]`.
Values call_in_place(std::string_view kernel, const Ints& plan, const Values& operands,
                     const Ints& overwritten) {
  Values results = emit_kernel_call(kernel, plan, operands, types_of(pick(operands, overwritten)));
  const bool is_tuple = results.size() > 1;
  std::vector<std::string> aliases;
  for (const int64_t operand : overwritten) {
    aliases.push_back(text("#stablehlo.output_operand_alias<output_tuple_indices = [",
                           is_tuple ? text(aliases.size()) : "", "], operand_index = ", operand,
                           ", operand_tuple_indices = []>"));
  }
  Instruction& call = (is_tuple ? results[0].instruction().operands[0] : results[0]).instruction();
  call.attributes.push_back({"output_operand_aliases", text('[', aliases, ']')});
  return results;
}

std::optional<Line::Operation> operation_of(Value x) {
  static const std::map<std::string_view, Line::Operation> operations{
      {"stablehlo.add", Line::add},           {"stablehlo.subtract", Line::subtract},
      {"stablehlo.multiply", Line::multiply}, {"stablehlo.divide", Line::divide},
      {"stablehlo.negate", Line::negate},     {"stablehlo.abs", Line::absolute},
      {"stablehlo.sqrt", Line::square_root},  {"stablehlo.select", Line::choose}};
  const Instruction& source = x.instruction();
  if (source.operands.empty() || source.operands.back().dtype() != DType::f32) return std::nullopt;
  if (source.opcode == "stablehlo.compare" && x.rank() == 0 &&
      std::get<std::string>(source.attributes[0].value).ends_with("LT>")) {
    return Line::less;
  }
  const auto found = operations.find(source.opcode);
  return found == operations.end() ? std::nullopt : std::optional(found->second);
}

Value without_broadcast(Value x) {
  const Instruction& source = x.instruction();
  return source.opcode == "stablehlo.broadcast_in_dim" && source.operands[0].rank() == 0
             ? source.operands[0]
             : x;
}

/// The values that `roots` are computed from, by id and so in order; null if no formula holds them.
std::optional<std::map<int64_t, Value>> terms_behind(Values roots) {
  std::map<int64_t, Value> terms;
  while (!roots.empty()) {
    const Value x = without_broadcast(roots.back());
    roots.pop_back();
    if (!terms.emplace(id_of(x), x).second) continue;
    if (std::ssize(terms) > Formula::most_lines || (x.dtype() != DType::f32 && x.rank() > 0))
      return std::nullopt;
    if (operation_of(x)) roots = joined(std::move(roots), x.instruction().operands);
  }
  return terms;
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
    if (!terms || !terms->contains(id_of(replaced[i]))) continue;
    updates.push_back(static_cast<int64_t>(i));
    for (const auto& [id, term] : *terms) {
      if (term.rank() > 0) leader[find(first_user.try_emplace(id, i).first->second)] = find(i);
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
    for (const auto& [id, x] : *terms) {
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

int64_t origin_of(Value x) {
  return id_of(x.instruction().opcode == "stablehlo.reshape" ? x.instruction().operands[0] : x);
}

/// Looks only as far back as XLA would fuse.
bool reads_several_parts(Value update, Value x) {
  std::set<int64_t> seen;
  std::set<Ints> parts;
  for (Values open{update}; !open.empty() && seen.size() < 4 * Formula::most_lines;) {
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

}  // namespace

Value paste_by_kernel(Value x, Value update, const Values& starts) {
  constexpr int64_t large = 1 << 14;
  constexpr int64_t long_row = 16;
  if (!Builder::current().calls_kernels() || update.count().bound() < large ||
      update.dim(-1).bound() < long_row)
    return {};
  Ints plan{byte_size(x.dtype())};
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (starts[axis].instruction().opcode != opcode::constant) return {};
    plan.push_back(std::clamp<int64_t>(starts[axis].instruction().elements[0].integer(), 0,
                                       x.dim(axis).bound() - update.dim(axis).bound()));
  }
  return reads_several_parts(update, x) ? call_in_place("paste", plan, {x, update}, {0})[0]
                                        : Value();
}

Values gather_updates(Values results, const Values& replaced) {
  if (!Builder::current().calls_kernels()) return results;
  UpdateCall call;
  for (const auto& [leader, group] : group_updates(results, replaced))
    call.add(results, replaced, group);
  call.replace(results);
  return results;
}

}  // namespace lazuli::hlo
