// Convolutions of images [N, spatial..., C] with kernels [spatial..., C_in / groups, C_out].
#pragma once

#include "hlo/contraction.h"
#include "hlo/layers/windows.h"

namespace lazuli::hlo {

/// Of the ordinary convolution: for a transposed one, `input` is the size of the result.
struct Geometry {
  Ints input, kernel, output;
  Ints strides, padding, dilations;
  int64_t groups = 1;

  int64_t rank() const { return std::ssize(kernel); }
  Slide slide(int64_t i) const {
    return {kernel[i], strides[i], padding[i], dilations[i], output[i]};
  }
  /// The padding at the far end that gives exactly `output` positions.
  Ints overhang() const {
    Ints high;
    for (int64_t i = 0; i < rank(); ++i) high.push_back(slide(i).overhang(input[i]));
    return high;
  }
};

// These return the compute type. Only the batch may be open.
Value convolve(Value input, Value kernel, const Geometry& geometry);
Value input_gradient(Value grad, Value kernel, const Geometry& geometry);
Value weight_gradient(Value input, Value grad, const Geometry& geometry);

/// What those three make, with their two arrays as the operands.
struct Convolve {
  static constexpr std::string_view name = "lazuli.convolve";
  enum class Gives : uint8_t { output, input_gradient, weight_gradient };

  Gives gives{};
  Geometry geometry;

  Values expand(const Values& operands) const;
  /// The output or the input's gradient, as one product with all the shifted images.
  Value by_products(Value images, Value other) const;
  /// For groups of one channel: as a sum over the kernel's elements of shifted images.
  Value by_shifts(Value images, Value other) const;
};

}  // namespace lazuli::hlo
