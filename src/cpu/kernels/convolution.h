// Convolutions of dense images [batch, depth, height, width, channels], and their gradients.
#pragma once

#include "cpu/kernels/product.h"

namespace lazuli::kernels {

struct SpatialAxis {
  int64_t input = 1, output = 1, taps = 1, stride = 1, padding = 0, dilation = 1;
};

struct Convolution {
  int64_t batch = 1, groups = 1;
  int64_t inputs = 1, outputs = 1;  // channels in each group
  std::array<SpatialAxis, 3> axes;
  Strided<3> weight;  // [groups * outputs, inputs, all taps]

  int64_t taps() const { return axes[0].taps * axes[1].taps * axes[2].taps; }
  int64_t output_pixels() const { return batch * axes[0].output * axes[1].output * axes[2].output; }
  int64_t work() const { return output_pixels() * taps() * groups * inputs * outputs; }
  bool is_depthwise() const { return inputs == 1 && outputs == 1; }
};

void convolve(const Convolution& how, const float* input, const float* weight, float* output,
              const Team& team);
void input_gradient(const Convolution& how, const float* grad, const float* weight, float* result,
                    const Team& team);
/// The result is dense, with the weight's axes.
void weight_gradient(const Convolution& how, const float* input, const float* grad, float* result,
                     const Team& team);

}  // namespace lazuli::kernels
