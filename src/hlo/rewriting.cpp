// The walk that passes are made of.
#include <algorithm>
#include <ranges>
#include <utility>
#include "hlo/builder.h"

namespace lazuli::hlo {
namespace {

void keep_needed(Region& region, std::vector<bool>& needed) {
  for (const Value& result : region.results) needed[result.instruction().id] = true;
  for (const Value& value : std::views::reverse(region.body)) {
    Instruction& instruction = value.instruction();
    if (instruction.has_effects) needed[instruction.id] = true;
    if (!needed[instruction.id]) continue;
    for (const Value& operand : instruction.operands) needed[operand.instruction().id] = true;
    for (Region& inner : instruction.regions) keep_needed(inner, needed);
  }
  std::erase_if(region.body, [&](Value value) { return !needed[value.instruction().id]; });
}

}  // namespace

class Builder::Rewriter {
 public:
  Rewriter(Builder& builder, const Rule& rule, Visits visits)
      : builder_(builder), rule_(rule), visits_(visits) {}

  void visit(Region& region) {
    Region* outer = std::exchange(builder_.open_, &region);
    for (const Value& value : std::exchange(region.body, {})) visit(value.instruction());
    update(region.results);
    builder_.open_ = outer;
  }

 private:
  const Values* replacement_of(Value value) const {
    const size_t id = value.instruction().id;
    return id < replacements_.size() && !replacements_[id].empty() ? &replacements_[id] : nullptr;
  }

  void update(Values& values) const {
    for (Value& value : values) {
      while (const Values* replacement = replacement_of(value)) value = replacement->front();
    }
  }

  void replace(const Instruction& instruction, Values replacement) {
    if (types_of(replacement) != instruction.types)
      bug(text("a pass changed the type of ", instruction.opcode));
    replacements_.resize(builder_.instructions_.size());
    replacements_[instruction.id] = std::move(replacement);
  }

  void visit(Instruction& instruction) {
    if (instruction.opcode == opcode::result) {
      if (const Values* all = replacement_of(instruction.operands[0]))
        return replace(instruction, {(*all)[instruction.index]});
    }
    update(instruction.operands);
    for (Region& inner : instruction.regions) visit(inner);
    Values& body = builder_.open_->body;
    const auto first_new = std::ssize(body);
    builder_.location_ = instruction.location;
    Values replacement = rule_(instruction);
    if (visits_ == Visits::new_ones_too) {
      const Values fresh(body.begin() + first_new, body.end());
      body.resize(first_new);
      for (const Value& value : fresh) visit(value.instruction());
    }
    if (replacement.empty()) {
      body.emplace_back(&instruction);
    } else {
      replace(instruction, std::move(replacement));
    }
  }

  Builder& builder_;
  const Rule& rule_;
  Visits visits_;
  std::vector<Values> replacements_;  // by id
};

void Builder::drop_unused() {
  std::vector<bool> needed(instructions_.size());
  keep_needed(main_, needed);
}

void Builder::rewrite(const Rule& rule, Visits visits) {
  drop_unused();
  Rewriter(*this, rule, visits).visit(main_);
}

}  // namespace lazuli::hlo
