// PyTorch's rules for types and axes, which all families of ops share.
#pragma once

#include <optional>

#include "hlo/elementwise.h"
#include "lower/tensor.h"

namespace lazuli::lower {

/// `torch.promote_types`.
DType promote_types(DType a, DType b);
/// `torch.result_type`: 0-d tensors, and below them Python numbers, count only by their kind.
/// Undefined operands are skipped.
DType result_type(const Values& operands);
/// `torch.can_cast`: whether an in-place op may store such a result.
inline bool can_cast(DType from, DType to) { return category(from) <= category(to); }
/// Booleans and integers become the default float type.
DType inexact_type(DType dtype);

/// The type of a sum or product: unless the caller names one, whole numbers become s64.
DType total_type(Value x, std::optional<DType> named);
/// Declines uint16, uint32 and uint64, which most CPU kernels lack.
void require_ordinary(DType dtype);

/// `x` in the type to compute in. A Python number takes its default type first.
Value widen(Value x);

/// A `dim` argument as an axis. As in PyTorch, a 0-d tensor accepts 0 and -1.
int64_t wrap_axis(int64_t dim, int64_t rank);
/// The sorted axes that a reduction's `dim` names: all for None or [], and none for a 0-d tensor.
Ints reduction_axes(const std::optional<Ints>& dims, int64_t rank);
/// For ops along an axis, which treat a 0-d tensor as a vector.
Value at_least_1d(Value x);

}  // namespace lazuli::lower
