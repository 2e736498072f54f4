// What max and average pooling share. Windows are boxes, so they are pooled one axis after the
// other.
#pragma once

#include "ops/spatial.h"

namespace lazuli::lower {

Slides slides_over(Value images, const Ints& kernel, const Ints& stride, const Ints& padding,
                   const Ints& dilation, bool ceil_mode);
Ints positions_of(const Slides& slides);

/// In adaptive pooling, window i of n covers the elements from i / n to (i + 1) / n of the length.
Ints adaptive_sizes(Value images, const Ints& output_size);

/// A gradient or the indices, as images, which have to be `images` pooled to `sizes`.
Value pooled_like(Value x, DType dtype, Value images, const Ints& sizes);

/// The CPU keeps a memory format in all two-dimensional pooling, but in three only for max_pool3d.
template <int64_t Rank>
Tensor in_pooling_format(Value images, const Tensor& self) {
  return Rank == 2 ? from_images_in_format(images, self) : Tensor(from_images(images, self));
}

/// The name of an op such as `avg_pool2d_backward`.
template <int64_t Rank>
std::string name_in_rank(std::string_view op, std::string_view suffix = "") {
  return text(op, Rank, 'd', suffix);
}

}  // namespace lazuli::lower
