#include "lower/rules.h"

#include <algorithm>
#include <array>

#include "hlo/movement.h"
#include "lower/context.h"

namespace lazuli::lower {
namespace {

bool is_wide_unsigned(DType dtype) { return is_unsigned(dtype) && dtype != DType::u8; }

DType nominal_type(Value operand) {
  if (!operand.weak() || !is_inexact(operand.dtype())) return operand.dtype();
  return is_complex(operand.dtype()) ? complex_type(default_float()) : default_float();
}

/// `minor` counts only if it is of a higher kind than `major`.
std::optional<DType> combine(std::optional<DType> major, std::optional<DType> minor) {
  if (!major || !minor) return major ? major : minor;
  if (category(*minor) <= category(*major)) return major;
  if (is_complex(*minor) && is_floating(*major)) {
    require(*major != DType::f16, "a complex type that XLA has");
    return complex_type(*major);
  }
  return is_bool(*major) ? promote_types(*major, *minor) : minor;
}

}  // namespace

DType promote_types(DType a, DType b) {
  if (a == b) return a;
  if (a > b) std::swap(a, b);
  require(is_floating(b) || !(is_wide_unsigned(a) || is_wide_unsigned(b)), "types that promote");
  if (a == DType::u8 && b == DType::s8) return DType::s16;
  if (a == DType::f16 && b == DType::bf16) return DType::f32;
  if (a == DType::f64 && b == DType::c64) return DType::c128;
  return b;
}

DType result_type(const Values& operands) {
  std::array<std::optional<DType>, 3> ranks;  // arrays, 0-d tensors, Python numbers
  for (const Value& operand : operands) {
    if (!operand.defined()) continue;
    auto& so_far = ranks[operand.weak() ? 2 : static_cast<size_t>(operand.rank() == 0)];
    const DType dtype = nominal_type(operand);
    so_far = promote_types(so_far.value_or(dtype), dtype);
  }
  const std::optional<DType> result = combine(ranks[0], combine(ranks[1], ranks[2]));
  if (!result) decline("an operand");
  return *result;
}

DType inexact_type(DType dtype) { return is_inexact(dtype) ? dtype : default_float(); }

DType total_type(Value x, std::optional<DType> named) {
  const DType dtype = named.value_or(is_inexact(x.dtype()) ? x.dtype() : DType::s64);
  require_ordinary(dtype);
  return dtype;
}

void require_ordinary(DType dtype) { require(!is_wide_unsigned(dtype), "a type with a kernel"); }

Value widen(Value x) { return cast(x, compute_type(nominal_type(x))); }

int64_t wrap_axis(int64_t dim, int64_t rank) {
  rank = std::max<int64_t>(rank, 1);
  require(dim >= -rank && dim < rank, "a dim within the rank");
  return dim < 0 ? dim + rank : dim;
}

Ints reduction_axes(const std::optional<Ints>& dims, int64_t rank) {
  if (!dims || dims->empty()) return range(rank);
  require(rank <= 64, "no more dims than PyTorch's set of dims can hold");
  Ints axes;
  for (const int64_t dim : *dims) axes.push_back(wrap_axis(dim, rank));
  std::ranges::sort(axes);
  require(std::ranges::adjacent_find(axes) == axes.end(), "distinct dims");
  return rank == 0 ? Ints{} : axes;
}

Value at_least_1d(Value x) { return x.rank() == 0 ? reshape(x, {1}) : x; }

}  // namespace lazuli::lower
