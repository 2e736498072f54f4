#pragma once

#include "cpu/kernels/routines.h"
#include "cpu/kernels/work.h"

namespace lazuli::kernels {

/// Fetches the block of weights that is to be packed next, a little with each strip of the current
/// one. Packing would otherwise wait for memory while nothing is computed.
class Lookahead {
 public:
  Lookahead() = default;
  /// `lines` of `length` floats each lie `stride` apart. They are fetched in so many `turns`.
  Lookahead(const float* first, int64_t lines, int64_t length, int64_t stride, int64_t turns)
      : line_(first),
        lines_(lines),
        length_(length),
        stride_(stride),
        in_a_turn_(
            std::min(divide_up(lines * divide_up(length, cache_line), turns), most_in_a_turn)) {}

  void take_turn() {
    for (int64_t left = in_a_turn_; left > 0 && lines_ > 0; --left) {
      __builtin_prefetch(line_ + place_, 0, 1);
      place_ += cache_line;
      if (place_ < length_) continue;
      place_ = 0;
      line_ += stride_;
      --lines_;
    }
  }

 private:
  static constexpr int64_t cache_line = 16, most_in_a_turn = 512;

  const float* line_ = nullptr;
  int64_t lines_ = 0, length_ = 0, stride_ = 0, in_a_turn_ = 0, place_ = 0;
};

}  // namespace lazuli::kernels
