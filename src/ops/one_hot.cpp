#include "ops/one_hot.h"

#include "hlo/sinking.h"

namespace lazuli::lower {
namespace {

/// `x` with size 1 along `axis`, if it is broadcast along that. Otherwise undefined.
Value unspread(Value x, int64_t axis) {
  const Instruction& source = x.instruction();
  if (source.opcode != "stablehlo.broadcast_in_dim") return {};
  const Ints& places = source.ints("broadcast_dimensions");
  if (contains(places, axis)) return {};
  return broadcast_in_dim(source.operands[0], with_dim(x.shape(), axis, 1), places);
}

/// The classes, if `mask` was made by `one_hot`.
Value classes_of(Value mask) {
  const Instruction& comparison = mask.instruction();
  if (comparison.opcode != "stablehlo.compare" ||
      !std::get<std::string>(comparison.attributes[0].value).ends_with("EQ>")) {
    return {};
  }
  const Instruction& positions = comparison.operands[0].instruction();
  const bool counts_classes = positions.opcode == "stablehlo.iota" &&
                              positions.types[0].dtype == DType::s32 &&
                              std::get<int64_t>(positions.attributes[0].value) == mask.rank() - 1;
  return counts_classes ? unspread(comparison.operands[1], mask.rank() - 1) : Value();
}

}  // namespace

Value one_hot(Value classes, const Shape& shape) {
  return eq(iota(shape, classes.rank(), DType::s32),
            broadcast_in_dim(cast(classes, DType::s32), shape, all_axes(classes)));
}

Value sum_of_one_hot(Value x, const Ints& axes) {
  if (const std::optional<Sunk> sunk = sink_transpose({x})) {
    const Value sums = sum_of_one_hot(sunk->arrays[0], sunk->axes(axes));
    return sums.defined() ? sunk->restore(sums) : sums;
  }
  const Instruction& choice = x.instruction();
  if (axes != Ints{x.rank() - 1} || choice.opcode != "stablehlo.select" ||
      !choice.operands[2].is_constant(0)) {
    return {};
  }
  const Value classes = classes_of(choice.operands[0]);
  const Value amounts = unspread(choice.operands[1], axes[0]);
  if (!classes.defined() || !amounts.defined()) return {};
  return select((classes >= 0) & (classes < size_value(x.dim(-1), DType::s32)), amounts, 0);
}

}  // namespace lazuli::lower
