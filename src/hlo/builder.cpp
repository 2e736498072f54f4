#include "hlo/builder.h"

#include <utility>

#include "hlo/padded.h"
#include "hlo/printer.h"

namespace lazuli::hlo {
namespace {
thread_local Builder* innermost = nullptr;
}

Builder::Builder(bool stays_in_process)
    : outer_(std::exchange(innermost, this)), stays_in_process_(stays_in_process) {}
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
  instruction.location = location_;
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

void Builder::locate(std::string where) {
  location_ = std::ssize(locations_);
  locations_.push_back(std::move(where));
}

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

void Builder::set_results(Values results, std::vector<std::vector<Attribute>> attributes) {
  main_.results = std::move(results);
  result_attributes_ = std::move(attributes);
}

Module Builder::print() {
  drop_unused();
  return hlo::print(main_, result_attributes_, instructions_.size(), locations_);
}

}  // namespace lazuli::hlo
