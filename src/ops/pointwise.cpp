#include "ops/pointwise.h"

#include <sstream>

namespace lazuli::lower {

Pointwise::Pointwise(const Tensors& operands, Domain domain)
    : operands_(operands), dtype_(result_type({operands.begin(), operands.end()})) {
  if (domain.converts_integers) dtype_ = inexact_type(dtype_);
  require(domain.has(dtype_), "a type that the op takes");
  // The CPU makes dense copies of the operands that it promotes, and goes by their strides.
  for (Tensor& operand : operands_) {
    if (operand.defined() && operand.dtype() != dtype_) operand = preserving(operand, operand);
  }
}

Tensor Pointwise::result(Value value) const {
  if (value.dtype() == compute_type(dtype_)) value = cast(value, dtype_);
  return like_operands(value, operands_);
}

std::vector<Lowering> lowerings_of(std::span<const UnaryOp> table) {
  std::vector<Lowering> lowerings;
  for (const UnaryOp& row : table) {
    lowerings.emplace_back(row.name, [row](const Tensor& self) {
      const Pointwise op({self}, row.domain);
      return op.result(row.function(op(self)));
    });
  }
  return lowerings;
}

std::vector<Lowering> lowerings_of(std::span<const BinaryOp> table) {
  std::vector<Lowering> lowerings;
  for (const BinaryOp& row : table) {
    const auto lower = [row](const Tensor& self, const Tensor& other) {
      const Pointwise op({self, other}, row.domain);
      return op.result(row.function(op(self), op(other)));
    };
    std::istringstream overloads(row.overloads);
    for (std::string overload; overloads >> overload;) {
      lowerings.emplace_back(row.name + (overload == "default" ? "" : '.' + overload), lower);
    }
  }
  return lowerings;
}

void require_not_negative(Value number) {
  require_number(number, [](const Literal& value) { return value.real() >= 0; });
}

Value is_infinite(Value x) {
  if (is_complex(x.dtype())) return is_infinite(real(x)) | is_infinite(imag(x));
  return is_floating(x.dtype()) ? eq(abs(x), infinity) : full(x.shape(), false, DType::pred);
}

Value bits_of(Value x) { return bitcast(x, signed_type(byte_size(x.dtype()))); }

Value sign_bit(Value x) { return (is_floating(x.dtype()) ? bits_of(x) : x) < 0; }

Value copy_sign(Value magnitude, Value sign) {
  const Value size = abs(magnitude);
  return select(sign_bit(sign), -size, size);
}

}  // namespace lazuli::lower
