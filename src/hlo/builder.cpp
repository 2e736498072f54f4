#include "hlo/builder.h"

#include <utility>

#include "hlo/padded.h"
#include "hlo/printer.h"

namespace lazuli::hlo {
namespace {
thread_local Builder* innermost = nullptr;
}

Builder::Builder(bool calls_kernels)
    : outer_(std::exchange(innermost, this)), calls_kernels_(calls_kernels) {}
Builder::~Builder() { innermost = outer_; }

Builder& Builder::current() {
  if (innermost == nullptr) bug("a Value was made outside a Builder");
  return *innermost;
}

Instruction& Builder::store(Instruction instruction) {
  for (const Type& type : instruction.types) {
    for (const Dim& size : type.shape) require(size.bound() >= 0, "sizes that are not negative");
  }
  for (const Value& operand : instruction.operands) require(operand.defined(), "a tensor");
  padded::require_rule(instruction);
  instruction.id = std::ssize(instructions_);
  instruction.location = std::ssize(locations_) - 1;
  return instructions_.emplace_back(std::move(instruction));
}

Instruction& Builder::add(Instruction instruction) {
  return open_->body.emplace_back(&store(std::move(instruction))).instruction();
}

Value Builder::parameter(Type type, std::vector<Attribute> attributes) {
  return main_.arguments.emplace_back(&store({.opcode = opcode::argument,
                                              .types = {std::move(type)},
                                              .attributes = std::move(attributes)}));
}

Value Builder::number(int64_t index, DType dtype, bool weak) {
  return Value(&add({.opcode = opcode::number,
                     .types = {{dtype, {}}},
                     .index = index,
                     .weak = weak,
                     .unrounded = true}));
}

void Builder::locate(std::string where) { locations_.push_back(std::move(where)); }

Region Builder::region(const std::vector<Type>& arguments,
                       const std::function<Values(const Values&)>& body) {
  Region inner;
  for (const Type& type : arguments) {
    inner.arguments.emplace_back(&store({.opcode = opcode::argument, .types = {type}}));
  }
  Region* outer = std::exchange(open_, &inner);
  try {
    inner.results = body(inner.arguments);
  } catch (...) {
    open_ = outer;
    throw;
  }
  open_ = outer;
  return inner;
}

Values Builder::rewrite(Values results, const std::function<Value(Value)>& replace) {
  Values replacements(instructions_.size());
  main_.results = std::move(results);
  rewrite(main_, replace, replacements);
  return std::exchange(main_.results, {});
}

void Builder::rewrite(Region& region, const std::function<Value(Value)>& replace,
                      Values& replacements) {
  const auto update = [&](Values& values) {
    for (Value& value : values) {
      const Value replacement = replacements[value.instruction().id];
      if (replacement.defined()) value = replacement;
    }
  };
  Region* outer = std::exchange(open_, &region);
  for (const Value& value : std::exchange(region.body, {})) {
    Instruction& instruction = value.instruction();
    update(instruction.operands);
    for (Region& inner : instruction.regions) rewrite(inner, replace, replacements);
    const size_t first_new = instructions_.size();
    replacements[instruction.id] = replace(value);
    for (size_t i = first_new; i < instructions_.size(); ++i)
      instructions_[i].location = instruction.location;
    region.body.push_back(value);
  }
  update(region.results);
  open_ = outer;
}

Module Builder::finish(const Values& results,
                       const std::vector<std::vector<Attribute>>& attributes) const {
  return print({main_.arguments, main_.body, results}, attributes, instructions_.size(),
               locations_);
}

}  // namespace lazuli::hlo
