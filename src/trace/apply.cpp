#include "trace/apply.h"

#include <algorithm>

#include "hlo/elementwise.h"
#include "trace/kernel.h"
#include "trace/op.h"
#include "trace/open_sizes.h"

namespace lazuli::trace {
namespace {

DType lowerable(c10::ScalarType type) {
  const std::optional<DType> dtype = xla_type(type);
  if (!dtype) decline("a type that XLA computes with");
  return *dtype;
}

void add_item(lower::Argument& list, const c10::IValue& item) {
  list.tensors.emplace_back();
  if (item.isInt()) list.sizes.emplace_back(item.toInt());
  if (item.isBool()) list.sizes.emplace_back(item.toBool());
  if (item.isDouble()) list.reals.push_back(item.toDouble());
}

lower::Argument constant_argument(const c10::IValue& value, const Op::Parameter& parameter) {
  lower::Argument argument{.none = value.isNone() || value.isTensor()};
  if (parameter.is_dtype && value.isInt()) {
    argument.dtype = lowerable(value.toScalarType());
  } else if (value.isScalar()) {
    argument.literal = to_literal(value.toScalar());
    if (value.isInt()) argument.sizes = {value.toInt()};
    if (parameter.input_number) argument.tensor = hlo::weak_constant(argument.literal);
  } else if (value.isString()) {
    argument.string = value.toStringRef();
  } else if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) add_item(argument, item);
  }
  return argument;
}

lower::Tensor filling(const Signature& signature, const Hole& hole, const hlo::Values& operands,
                      const NumberSource& number) {
  if (hole.kind != Hole::Kind::operand) {
    return number(hole.index, lowerable(hole.dtype),
                  hole.kind == Hole::Kind::number || hole.kind == Hole::Kind::wrapped_number);
  }
  const Signature::Operand& operand = signature.operands[hole.index];
  lowerable(operand.dtype);
  return {operands[hole.index], operand.view.strides};
}

}  // namespace

std::vector<int32_t> writable_operands(const Signature& signature) {
  std::vector<int32_t> writable;
  for (const bool outs : {true, false}) {
    for (int32_t i = 0; i < std::ssize(signature.operands); ++i) {
      const Op::Parameter& parameter = signature.op->parameters[signature.operands[i].argument];
      if (parameter.written && parameter.is_out == outs) writable.push_back(i);
    }
  }
  return writable;
}

Applied apply_lowering(const Signature& signature, const hlo::Values& operands,
                       const NumberSource& number, const OpenSizes* open) {
  const Op& op = *signature.op;
  std::vector<lower::Argument> given;
  given.reserve(op.parameters.size());
  for (size_t i = 0; i < op.parameters.size(); ++i) {
    given.push_back(constant_argument(signature.arguments[i], op.parameters[i]));
  }
  for (const Hole& hole : signature.holes) {
    lower::Argument& argument = given[hole.argument];
    argument.none = false;
    (hole.item < 0 ? argument.tensor : argument.tensors[hole.item]) =
        filling(signature, hole, operands, number);
  }
  if (open != nullptr) open->fill_in(given);

  std::vector<lower::Argument> arguments;
  arguments.reserve(op.sources.size());
  for (const int source : op.sources) {
    if (source >= 0) {
      arguments.push_back(std::move(given[source]));
    } else if (source == Op::from_out_dtype) {
      arguments.push_back({.dtype = given.back().tensor.dtype()});
    } else {
      arguments.push_back({.none = true});
    }
  }

  Applied applied{.results = (*op.lowering)(arguments),
                  .written_operands = writable_operands(signature)};
  const auto count = std::ssize(applied.written_operands);
  require(std::ssize(applied.results) >= count, "a result for each argument that is written");
  applied.contents.assign(applied.results.end() - count, applied.results.end());
  applied.results.resize(applied.results.size() - count);
  return applied;
}

}  // namespace lazuli::trace
