#include "hlo/reduction.h"
#include "passes/passes.h"

namespace lazuli::passes {
namespace {

/// `x` with size 1 along `axis`, if it is broadcast along that. Otherwise undefined.
Value unspread(Value x, int64_t axis) {
  const Instruction& source = x.instruction();
  if (source.opcode != "stablehlo.broadcast_in_dim") return {};
  const Ints& places = source.ints("broadcast_dimensions");
  if (contains(places, axis)) return {};
  return broadcast_in_dim(source.operands[0], with_dim(x.shape(), axis, 1), places);
}

/// The classes, if `mask` compares one for each sample with the positions along its last axis.
Value classes_of(Value mask) {
  if (!compares(mask, Comparison::eq)) return {};
  const Instruction& comparison = mask.instruction();
  const Instruction& positions = comparison.operands[0].instruction();
  const bool counts_classes = positions.opcode == "stablehlo.iota" &&
                              positions.types[0].dtype == DType::s32 &&
                              positions.integer("iota_dimension") == mask.rank() - 1;
  return counts_classes ? unspread(comparison.operands[1], mask.rank() - 1) : Value();
}

Values sum_one_hot(const Instruction& instruction) {
  const auto* how = instruction.as<Sum>();
  if (how == nullptr) return {};
  const Value terms = instruction.operands[0];
  const bool is_converted = terms.instruction().opcode == "stablehlo.convert";
  const Instruction& choice =
      (is_converted ? terms.instruction().operands[0] : terms).instruction();
  if (how->axes != Ints{terms.rank() - 1} || choice.opcode != "stablehlo.select" ||
      !choice.operands[2].is_constant(0)) {
    return {};
  }
  const Value classes = classes_of(choice.operands[0]);
  const Value amounts = unspread(choice.operands[1], how->axes[0]);
  if (!classes.defined() || !amounts.defined()) return {};
  const Value sums = select((classes >= 0) & (classes < terms.size(-1)), amounts, 0);
  return {squeeze(cast(sums, terms.dtype()), how->axes)};
}

}  // namespace

void sum_one_hots(Builder& program) { program.rewrite(sum_one_hot); }

}  // namespace lazuli::passes
