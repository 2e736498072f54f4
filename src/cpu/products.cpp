#include "cpu/calls.h"
#include "cpu/kernels/library.h"
#include "cpu/placement.h"
#include "hlo/contraction.h"

namespace lazuli::cpu {
namespace {

kernels::Format format_of(DType dtype) {
  if (dtype == DType::s8) return kernels::Format::s8;
  if (!is_16_bit_float(dtype)) return kernels::Format::f32;
  return dtype == DType::bf16 ? kernels::Format::bf16 : kernels::Format::f16;
}

/// As [outer, inner, rows, columns].
Placement place_matrices(Value x, const Ints& batch, const Ints& rows, const Ints& columns,
                         DType dtype) {
  const int64_t inner = batch.empty() ? 1 : x.dim(batch.back()).bound();
  const Shape shape{count_along(x, batch) / inner, inner, count_along(x, rows),
                    count_along(x, columns)};
  return place(reshape(transpose(x, joined(joined(batch, rows), columns)), shape), {2, 3}, dtype);
}

kernels::Sizes sizes_of(Value a, Value b, const DotAxes& axes) {
  const ProductSizes sizes = axes.sizes(a, b);
  return {sizes.rows, sizes.columns, sizes.depth};
}

struct PlacedProduct {
  kernels::Product plan;
  Values storages;
};

PlacedProduct place_product(Value a, Value b, const DotAxes& axes, DType a_type, DType b_type) {
  const Placement left =
      place_matrices(a, axes.a_batch, axes.a_free(a), axes.a_contracting, a_type);
  const Placement right =
      place_matrices(b, axes.b_batch, axes.b_contracting, axes.b_free(b), b_type);
  const int64_t inner = axes.a_batch.empty() ? 1 : a.size(axes.a_batch.back());
  return {{count_along(a, axes.a_batch) / inner, inner, sizes_of(a, b, axes), left.strided<4>(),
           right.strided<4>(), format_of(b_type)},
          {left.storage, right.storage}};
}

/// XLA fuses outer products and very small ones with their neighbours.
bool is_fused(kernels::Sizes sizes) {
  return sizes.depth == 1 || sizes.rows * sizes.columns < 8 ||
         sizes.rows * sizes.columns * sizes.depth < 256;
}

Values of_floats(Value a, Value b, const DotAxes& axes, const Type& type) {
  const kernels::Sizes sizes = sizes_of(a, b, axes);
  if (sizes.columns == 1 && sizes.rows > 1) {  // a row is the same in memory, and fills the vectors
    return of_floats(b, a, {axes.b_contracting, axes.a_contracting, axes.b_batch, axes.a_batch},
                     type);
  }
  const Value bytes = bytes_behind(b);
  const PlacedProduct placed = bytes.defined()
                                   ? place_product(a, bytes, axes, DType::f32, DType::s8)
                                   : place_product(a, b, axes, DType::f32, b.dtype());
  return {cast(call_kernel("product", placed.plan, placed.storages, {type.shape})[0], type.dtype)};
}

/// Floats hold each sum of 1,024 products of int8s exactly.
Values of_bytes(Value a, Value b, const DotAxes& axes, const Type& type) {
  constexpr int64_t exact_terms = 1024;
  constexpr int64_t most_parts = 64;
  const int64_t depth = sizes_of(a, b, axes).depth;
  if (axes.a_contracting.size() != 1 || a.empty() || b.empty() || depth > exact_terms * most_parts)
    return {};
  Value total;
  for (int64_t start = 0; start < depth; start += exact_terms) {
    const auto part = [&](Value x, int64_t axis) {
      return cast(narrow(x, axis, start, std::min(exact_terms, depth - start)), DType::f32);
    };
    const Value sums = of_floats(part(a, axes.a_contracting[0]), part(b, axes.b_contracting[0]),
                                 axes, {DType::f32, type.shape})[0];
    total = total.defined() ? total + cast(sums, type.dtype) : cast(sums, type.dtype);
  }
  return {total};
}

bool suits_blas(const kernels::Strided<4>& matrix, int64_t rows, int64_t columns) {
  const auto [row_stride, column_stride] = std::pair(matrix.strides[2], matrix.strides[3]);
  if (std::max({rows, columns, row_stride, column_stride}) > INT32_MAX) return false;
  if (column_stride == 1) return rows == 1 || row_stride >= columns;
  return row_stride == 1 && column_stride >= rows;
}

Values of_doubles(Value a, Value b, const DotAxes& axes, const Type& type) {
  constexpr int64_t least_work = 1 << 12;
  const auto [rows, columns, depth] = sizes_of(a, b, axes);
  if (depth == 1 || rows * columns * depth < least_work || !kernels::has_double_product())
    return {};
  const PlacedProduct placed = place_product(a, b, axes, DType::f64, DType::f64);
  if (!suits_blas(placed.plan.a, rows, depth) || !suits_blas(placed.plan.b, depth, columns))
    return {};
  return call("double_product", numbers_of(placed.plan), placed.storages, {type});
}

}  // namespace

Value bytes_behind(Value x) {
  const Instruction& source = x.instruction();
  if (source.opcode == "stablehlo.convert")
    return source.operands[0].dtype() == DType::s8 ? source.operands[0] : Value();
  const bool is_transpose = source.opcode == "stablehlo.transpose";
  if (!is_transpose && source.opcode != "stablehlo.reshape") return {};
  const Value bytes = bytes_behind(source.operands[0]);
  if (!bytes.defined()) return {};
  return is_transpose ? transpose(bytes, source.ints("permutation")) : reshape(bytes, x.shape());
}

Values by_product_kernel(const Instruction& instruction, bool even_small) {
  const auto* how = instruction.as<Product>();
  if (how == nullptr) return {};
  const Value a = instruction.operands[0];
  const Value b = instruction.operands[1];
  if (a.dtype() == DType::f64) return of_doubles(a, b, how->axes, instruction.types[0]);
  if (a.dtype() == DType::s8 && how->dtype == DType::s32)
    return of_bytes(a, b, how->axes, instruction.types[0]);
  if (!suits_kernels({a, b}) || (!even_small && is_fused(sizes_of(a, b, how->axes)))) return {};
  return of_floats(a, b, how->axes, instruction.types[0]);
}

void call_product_kernels(Builder& program) {
  program.rewrite([](const Instruction& product) { return by_product_kernel(product, false); });
}

void spell_out_small_products(Builder& program) {
  constexpr int64_t many = 16;
  constexpr int64_t small = 64;
  program.rewrite([](const Instruction& instruction) {
    const auto* how = instruction.as<Product>();
    if (how == nullptr || !is_floating(how->dtype)) return Values();
    const Value a = instruction.operands[0];
    const Value b = instruction.operands[1];
    const auto [batch, rows, columns, depth] = how->axes.sizes(a, b);
    const bool is_small = rows * columns == 1 || (rows * columns <= small && depth <= 32);
    return batch >= many && is_small ? Values{how->as_sum(a, b)} : Values();
  });
}

}  // namespace lazuli::cpu
