// What the ops on images and volumes share. They compute with the channels last, as all targets
// prefer; the transposes between neighbouring ops cancel.
#pragma once

#include "hlo/layers/windows.h"
#include "lower/lowering.h"

namespace lazuli::lower {

/// [N, C, ...] as [N, ..., C].
inline Value channels_last(Value x) { return move_axis(x, 1, x.rank() - 1); }
inline Value channels_first(Value x) { return move_axis(x, x.rank() - 1, 1); }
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
}  // namespace lazuli::lower
