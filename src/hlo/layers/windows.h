// Windows that slide over images [N, spatial..., C].
#pragma once

#include "hlo/reduction.h"

namespace lazuli::hlo {

/// The axes between the batch and the channels.
inline Ints spatial_axes(Value images) { return range(1, images.rank() - 1); }
inline Ints spatial_sizes(Value images) {
  return fixed(pick(images.shape(), spatial_axes(images)));
}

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

using Slides = std::vector<Slide>;

/// For each place in the window, what it holds at all the window's positions.
Values window_taps(Value x, const Term& filler, int64_t axis, const Slide& slide);

/// Combines the elements of each window, in any order. The operands are the arrays, and then their
/// identities, which is what padding counts as.
struct FoldWindows {
  static constexpr std::string_view name = "lazuli.fold_windows";
  static constexpr bool keeps_padding_apart = true;
  using Combine = Values (*)(const Values&, const Values&);

  int64_t axis = 0;
  Slide slide;
  Combine combine = nullptr;

  Values expand(const Values& operands) const;
  /// As one slice for each place in the window.
  Values unrolled(const Values& operands) const;
};

Values fold_windows(const Values& arrays, const Values& identities, int64_t axis,
                    const Slide& slide, FoldWindows::Combine combine);

}  // namespace lazuli::hlo
