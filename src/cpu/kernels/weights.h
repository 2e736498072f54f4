// A convolution's weights and their gradient, between PyTorch's order and the kernels'.
#pragma once

#include "cpu/kernels/lookahead.h"
#include "cpu/kernels/regions.h"

namespace lazuli::kernels {

/// One group's weights: a matrix [source channels, target channels] for each tap.
class Filter {
 public:
  Filter(const Convolution& how, Direction direction, const float* weight, int64_t group);

  Filter from(int64_t row, int64_t column) const;
  /// Writes [panel, tap, source channel, target channel in the panel].
  void pack(int64_t depth, int64_t columns, int64_t width, int64_t tap_stride, float* to) const;
  /// For these source and target channels, if they lie as PyTorch has them for a forward pass.
  Lookahead lookahead(Range rows, Range columns, int64_t turns) const;

 private:
  Matrix first_;
  int64_t tap_stride_, taps_;
};

/// The gradient as [outputs, taps, inputs], once for each share of the pixels.
class WeightSums {
 public:
  WeightSums(const Convolution& how, int64_t shares, float* result);

  Rows of(int64_t share) const;
  /// Adds up the shares, and leaves the result as [outputs, inputs, taps].
  void finish(const Team& team) const;

 private:
  const Convolution& how_;
  int64_t shares_, row_length_, size_;
  float* result_;
  Scratch others_;
};

}  // namespace lazuli::kernels
