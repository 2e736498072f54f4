// What the ops on images and volumes share. They compute with the channels last, where XLA's CPU
// loops vectorise; the transposes between neighbouring ops cancel.
#pragma once

#include "lower/lowering.h"

namespace lazuli::lower {

/// [N, C, ...] as [N, ..., C].
inline Value channels_last(Value x) { return move_axis(x, 1, x.rank() - 1); }
inline Value channels_first(Value x) { return move_axis(x, x.rank() - 1, 1); }
/// The axes between the batch and the channels.
inline Ints spatial_axes(Value images) { return range(1, images.rank() - 1); }
inline Ints spatial_sizes(Value images) {
  return fixed(pick(images.shape(), spatial_axes(images)));
}

/// [N, C, ...] or [C, ...], with `rank` spatial axes, as [N, ..., C]. Only N may be 0.
Value as_images(Value x, int64_t rank);
/// The inverse of `as_images(like, ...)`.
Value from_images(Value images, Value like);
/// The same, in the memory format of a batched `like`.
Tensor from_images_in_format(Value images, const Tensor& like);

/// Whether `x` is contiguous in `format`, which some CPU kernels insist on.
bool lies_in(const Tensor& x, MemoryFormat format);

/// An argument that gives one number for all spatial axes, or one for each; none below `least`.
Ints per_axis(const Ints& numbers, int64_t rank, int64_t least);

/// A vector that broadcasts along `axis` of an array of `rank` axes.
Value along(Value vector, int64_t axis, int64_t rank);
/// Each slice along `axis`, `times` times in a row.
Value repeat_each(Value x, int64_t axis, int64_t times);

/// Calls `visit` with each index into an array of `sizes`, in row-major order.
void for_each_index(const Ints& sizes, const std::function<void(const Ints&)>& visit);

/// A window that slides along one axis.
struct Slide {
  int64_t size = 1, stride = 1, padding = 0, dilation = 1;
  int64_t positions = 0;

  int64_t extent() const { return (size - 1) * dilation + 1; }
  /// How far the last window sticks out of an axis of `length`; negative if it ends inside.
  int64_t overhang(int64_t length) const {
    return (positions - 1) * stride + extent() - padding - length;
  }
};

/// For each place in the window, what it holds at all the window's positions.
Values window_taps(Value x, const Term& filler, int64_t axis, const Slide& slide);

/// Combines the elements of each window, in any order. Padding counts as the identity.
Values fold_windows(const Values& arrays, const Values& identities, int64_t axis,
                    const Slide& slide, const TupleCombiner& combine);

}  // namespace lazuli::lower
