// Calls of the kernels in src/cpu/kernels, in place of instructions that XLA's CPU code is slow at.
#pragma once

#include <bit>
#include <optional>

#include "hlo/contraction.h"
#include "cpu/kernels/normalization.h"
#include "cpu/kernels/product.h"
#include "cpu/kernels/reduction.h"

namespace lazuli::hlo {

/// Whether the program being built may call kernels, and `x` has fixed sizes and is not empty.
bool fits_kernels(Value x);
/// Whether those of `arrays` that are defined are that, and floats of up to 32 bits. Most kernels
/// compute and return f32.
bool suits_kernels(const Values& arrays);

/// Where the elements of an array lie in another, which a kernel can read in its place. That saves
/// the copy that XLA makes of a transposed, sliced or broadcast operand.
struct Placement {
  Value storage;
  int64_t offset = 0;
  Ints strides;

  template <size_t Rank>
  kernels::Strided<Rank> strided() const {
    kernels::Strided<Rank> view{offset};
    std::copy_n(strides.begin(), Rank, view.strides.begin());
    return view;
  }
};

/// `x` as `dtype`, contiguous along at least one of `axes`, which include the last.
Placement place(Value x, const Ints& axes, DType dtype = DType::f32);

/// `x`, contiguous along its last axis.
Placement place_rows(Value x);

struct PlacedProduct {
  kernels::Product plan;
  Values storages;
};

kernels::Sizes product_sizes(Value a, Value b, const DotAxes& axes);
PlacedProduct place_product(Value a, Value b, const DotAxes& axes, DType a_type, DType b_type);

inline bool is_broadcast(Value x) { return x.instruction().opcode == "stablehlo.broadcast_in_dim"; }

Values emit_kernel_call(std::string_view name, const Ints& plan, const Values& operands,
                        std::vector<Type> results);

/// A kernel's description of a call is made of int64s alone.
template <class Plan>
Ints numbers_of(const Plan& plan) {
  const auto numbers = std::bit_cast<std::array<int64_t, sizeof(Plan) / sizeof(int64_t)>>(plan);
  return {numbers.begin(), numbers.end()};
}

/// For kernels whose results are all f32.
template <class Plan>
Values call_kernel(std::string_view name, const Plan& plan, const Values& operands,
                   const std::vector<Shape>& results) {
  std::vector<Type> types;
  types.reserve(results.size());
  for (const Shape& shape : results) types.push_back({DType::f32, shape});
  return emit_kernel_call(name, numbers_of(plan), operands, std::move(types));
}

/// Null unless the axes are neighbours.
std::optional<kernels::Reduction> sizes_around(Value x, const Ints& axes);
/// The same, if XLA would not fuse the reduction: it takes a long one in several passes, and with
/// scalar code.
std::optional<kernels::Reduction> plan_reduction(Value x, const Ints& axes);
/// `x` as rows along `axes`. Null unless those are its last, and long enough to fill vectors.
std::optional<kernels::Normalization> plan_rows(Value x, const Ints& axes);

// These return f32, or an undefined value where XLA's own instruction is the better one.
Value sum_by_kernel(Value x, const Ints& axes);
Value dot_by_kernel(Value a, Value b, const DotAxes& axes, const Shape& shape);

}  // namespace lazuli::hlo
