// Max pooling of images [N, spatial..., C]. An index counts the elements of one channel of one
// image.
#pragma once

#include "hlo/layers/windows.h"

namespace lazuli::hlo {

int64_t plane_size(Value images);

/// The maxima and their s64 indices. As on the CPU, the first maximum or the last NaN wins.
Values window_maxima(Value images, const Slides& slides);
/// The same for windows anywhere: `members[i]` is [N or 1, positions, window, C or 1], and lists
/// the coordinates along spatial axis `i`.
Values listed_maxima(Value images, const Values& members);

/// Zeros like `images`, with `grad` added at `indices`. `slides` is empty for irregular windows.
Value window_maxima_gradient(Value images, Value indices, Value grad, const Slides& slides);
/// Zeros like `images`, with `values` combined or written at `indices`.
Value scattered(Value images, Value indices, Value values, const Combiner& combine);

/// From images to maxima and s32 indices.
struct MaxPool {
  static constexpr std::string_view name = "lazuli.max_pool";
  static constexpr bool keeps_padding_apart = true;
  Slides slides;
  Values expand(const Values& operands) const;
};

/// From a gradient and s32 indices.
struct MaxPoolGradient {
  static constexpr std::string_view name = "lazuli.max_pool_gradient";
  Shape images;
  Slides slides;
  Values expand(const Values& operands) const;
};

}  // namespace lazuli::hlo
