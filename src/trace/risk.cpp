#include "trace/risk.h"

#include <algorithm>

#include "trace/op.h"

namespace lazuli::trace {
namespace {

/// The array whose integers `value` has, all of them and no others.
hlo::Value source_of(hlo::Value value) {
  while (true) {
    const hlo::Instruction& made = value.instruction();
    const bool widens = made.opcode == "stablehlo.convert" && value.dtype() == DType::s64 &&
                        is_integer(made.operands[0].dtype());
    if (!widens && made.opcode != "stablehlo.reshape" && made.opcode != "stablehlo.transpose" &&
        made.opcode != "stablehlo.broadcast_in_dim") {
      return value;
    }
    value = made.operands[0];
  }
}

std::optional<int32_t> operand_with(hlo::Value integers, const hlo::Values& operands) {
  if (!integers.defined()) return std::nullopt;
  const hlo::Value source = source_of(integers);
  for (int32_t i = 0; i < std::ssize(operands); ++i) {
    if (&operands[i].instruction() == &source.instruction()) return i;
  }
  return std::nullopt;
}

}  // namespace

void note_checks(Signature& signature, const std::vector<lower::Check>& checks,
                 const hlo::Values& operands) {
  signature.demands.clear();
  for (const lower::Check& check : checks) {
    const std::optional<int32_t> operand = operand_with(check.demand.integers, operands);
    // Beyond an open size lies padding, which need meet no demand.
    if (operand && !signature.open && !signature.operands[*operand].view.negative &&
        c10::isIntegralType(signature.operands[*operand].dtype, false) &&
        !c10::isBarebonesUnsignedType(signature.operands[*operand].dtype)) {
      signature.demands.push_back({*operand, check.demand.allowed});
    }
  }
  // No step waits to learn whether another replica has failed.
  signature.risk = checks.empty() || is_collective(signature)  ? Signature::Risk::none
                   : signature.demands.size() == checks.size() ? Signature::Risk::demands_met
                                                               : Signature::Risk::running_it;
}

int64_t positions_of(const Signature& signature) {
  constexpr std::array<std::string_view, 12> finders{
      "aten::argmax",   "aten::argmin", "aten::max",       "aten::min",
      "aten::topk",     "aten::sort",   "aten::mode",      "aten::cummax",
      "aten::kthvalue", "aten::median", "aten::nanmedian", "aten::cummin"};
  if (std::ranges::find(finders, signature.op->name) == finders.end() || signature.open ||
      signature.results.empty() || signature.operands.size() != 1) {
    return 0;
  }
  const std::optional<int> place = signature.op->handle.schema().argumentIndexWithName("dim");
  if (!place) return 0;
  const c10::IValue& dim = signature.arguments[*place];
  const Ints& sizes = signature.operands[0].view.sizes;
  if (!dim.isInt() || sizes.empty()) return hlo::product(sizes);
  return sizes[c10::maybe_wrap_dim(dim.toInt(), std::ssize(sizes))];
}

bool is_collective(const Signature& signature) {
  return signature.op->name.starts_with("lazuli::") &&
         signature.op->handle.schema().argumentIndexWithName("turn");
}

}  // namespace lazuli::trace
