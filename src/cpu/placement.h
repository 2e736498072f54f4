#pragma once

#include <optional>
#include "cpu/kernels/product.h"
#include "cpu/passes.h"

namespace lazuli::cpu {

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

/// The meaning of a recipe's parameter whose elements do not lie in order.
struct Strewn {
  /// The vector of all memory from its operand's first element to its last.
  static constexpr std::string_view memory = "lazuli.memory";
  Ints strides;
};

/// `x` as `dtype`, contiguous along at least one of `axes`, which include the last.
Placement place(Value x, const Ints& axes, DType dtype = DType::f32);

/// `x`, contiguous along its last axis.
Placement place_rows(Value x);

/// The strides after a reshape, unless it merges axes that do not follow each other in memory.
std::optional<Ints> reshaped_strides(const Ints& sizes, const Ints& strides, const Ints& shape);

/// The array that `x` only shows in another arrangement, or else `x`.
Value storage_of(Value x);

}  // namespace lazuli::cpu
