#include "trace/description.h"
#include "trace/op.h"
#include "trace/open_sizes.h"

namespace lazuli::trace {

std::string constants_text(const Signature& signature) {
  std::vector<bool> has_hole(signature.arguments.size());
  for (const Hole& hole : signature.holes) has_hole[hole.argument] = true;
  std::string out;
  for (size_t i = 0; i < signature.arguments.size(); ++i) {
    const c10::IValue& value = signature.arguments[i];
    const c10::Argument& argument = signature.op->handle.schema().arguments()[i];
    if (has_hole[i] || value.isNone() || value.isTensor() || value.isDevice()) continue;
    if (value.isInt() && value.toInt() == signature.op->parameters[i].default_integer) continue;
    out += text(
        ", ", argument.name(), '=',
        signature.op->parameters[i].is_dtype ? c10::str(value.toScalarType()) : c10::str(value));
  }
  return out;
}

std::string describe(const Signature& signature) {
  std::vector<std::string> operands;
  operands.reserve(signature.operands.size());
  for (const Signature::Operand& operand : signature.operands) {
    const hlo::Shape open = open_operand_shape(signature, operands.size());
    operands.push_back(open.empty() ? describe(operand.dtype, operand.view.sizes)
                                    : describe(operand.dtype, open));
  }
  const std::string constants = constants_text(signature);
  return text(signature.op->name, '(', operands,
              operands.empty() && !constants.empty() ? constants.substr(2) : constants, ')');
}

}  // namespace lazuli::trace
