#include "hlo/library_kernels.h"

#include "hlo/host_kernels.h"
#include "cpu/kernels/library.h"

namespace lazuli::hlo {
namespace {

bool is_scalar(Value x) { return is_broadcast(x) && x.instruction().operands[0].count() == 1; }

bool suits_blas(const kernels::Strided<4>& matrix, int64_t rows, int64_t columns) {
  const auto [row_stride, column_stride] = std::pair(matrix.strides[2], matrix.strides[3]);
  if (std::max({rows, columns, row_stride, column_stride}) > INT32_MAX) return false;
  if (column_stride == 1) return rows == 1 || row_stride >= columns;
  return row_stride == 1 && column_stride >= rows;
}

}  // namespace

Value function_by_library(std::string_view opcode, const Values& operands) {
  using kernels::Elementary;
  constexpr int64_t large = 1 << 11;  // a smaller array gains more from fusion
  const Value x = operands[0];
  const auto* found =
      std::ranges::find(Elementary::functions, opcode, &Elementary::Function::opcode);
  if (found == Elementary::functions.end() || x.count().bound() < large ||
      (x.dtype() != DType::f32 && x.dtype() != DType::f64) || !fits_kernels(x) ||
      std::ranges::all_of(operands, is_scalar)) {
    return {};
  }
  if (opcode == "stablehlo.log" && x.dtype() == DType::f32) return {};  // XLA vectorises that one
  Elementary plan{found - Elementary::functions.begin(), x.count().bound(),
                  x.dtype() == DType::f64};
  if (!has_function(plan)) return {};
  Values given = operands;
  for (size_t i = 0; i < given.size(); ++i) {
    if (!is_scalar(given[i])) continue;
    plan.is_scalar.at(i) = 1;
    given[i] = given[i].instruction().operands[0];
  }
  return emit_kernel_call("elementary", numbers_of(plan), given, {x.type()})[0];
}

Value dot_by_library(Value a, Value b, const DotAxes& axes, const Shape& shape) {
  constexpr int64_t least_work = 1 << 12;
  if (a.dtype() != DType::f64 || !fits_kernels(a) || !fits_kernels(b)) return {};
  const auto [rows, columns, depth] = product_sizes(a, b, axes);
  if (depth == 1 || rows * columns * depth < least_work || !kernels::has_double_product())
    return {};
  const PlacedProduct placed = place_product(a, b, axes, DType::f64, DType::f64);
  if (!suits_blas(placed.plan.a, rows, depth) || !suits_blas(placed.plan.b, depth, columns))
    return {};
  return emit_kernel_call("double_product", numbers_of(placed.plan), placed.storages,
                          {{DType::f64, shape}})[0];
}

}  // namespace lazuli::hlo
