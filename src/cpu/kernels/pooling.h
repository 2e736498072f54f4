// Max pooling of dense images with the channels last. An index counts the pixels of one image.
#pragma once

#include "cpu/kernels/convolution.h"

namespace lazuli::kernels {

struct Pooling {
  int64_t batch = 1, channels = 1;
  std::array<SpatialAxis, 3> axes;
};

/// Each window has a pixel inside the image.
void max_pool(const Pooling& how, const float* images, float* maxima, int32_t* indices,
              const Team& team);

struct Unpooling {
  int64_t batch = 1, channels = 1, pooled_pixels = 1, pixels = 1;
};

/// Adds each of `values` to zeros, at its index. Bad indices are skipped.
void unpool(const Unpooling& how, const float* values, const int32_t* indices, float* images,
            const Team& team);

}  // namespace lazuli::kernels
