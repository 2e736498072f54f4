// Layer norm and softmax, along the rows of a dense matrix. Each row is read from memory once.
#pragma once

#include "cpu/kernels/routines.h"
#include "cpu/kernels/work.h"

namespace lazuli::kernels {

struct Normalization {
  int64_t rows = 1, length = 1;
};

struct Normalized {
  float *output, *centers, *scales;
};

void layer_norm(const Normalization& how, const float* x, const float* weight, const float* bias,
                float epsilon, const Normalized& results, const Team& team);

/// `all` describes the first row. The parameters' gradients are `length` floats each.
void layer_norm_gradients(const Normalization& how, const NormGradient& all, const Team& team);

/// Each row's maximum, and its sum of `exp(x - maximum)`. `weights`, unless null, gets the softmax.
void softmax(const Normalization& how, const float* x, float* maxima, float* totals, float* weights,
             const Team& team);

}  // namespace lazuli::kernels
