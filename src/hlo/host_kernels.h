// Calls of the kernels in src/kernels, in place of instructions that XLA's CPU code is slow at.
#pragma once

#include <bit>

#include "hlo/contraction.h"
#include "kernels/product.h"

namespace lazuli::hlo {

/// Whether the program being built may call kernels, and they can take those of `arrays` that are
/// defined: floats of up to 32 bits, not empty. Kernels compute and return f32.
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

/// `x` as f32, contiguous along at least one of `axes`, which include the last.
Placement place(Value x, const Ints& axes);

Values call_kernel(std::string_view name, const Ints& plan, const Values& operands,
                   std::vector<Type> results);

/// `Plan` is the kernel's description of the call, made of int64s alone. Results are f32.
template <class Plan>
Values call_kernel(std::string_view name, const Plan& plan, const Values& operands,
                   const std::vector<Shape>& results) {
  const auto numbers = std::bit_cast<std::array<int64_t, sizeof(Plan) / sizeof(int64_t)>>(plan);
  std::vector<Type> types;
  for (const Shape& shape : results) types.push_back({DType::f32, shape});
  return call_kernel(name, Ints(numbers.begin(), numbers.end()), operands, std::move(types));
}

/// What `dot` returns, as f32; undefined where XLA's own product is the better one.
Value dot_by_kernel(Value a, Value b, const DotAxes& axes, const Shape& shape);

}  // namespace lazuli::hlo
