// 3 x 3 convolutions with 16 products for each 2 x 2 outputs, where the plain sum takes 36.
//
// Each function returns false if the plain sum has to do the job: because the convolution is of
// another kind or too small to gain, or because a result is not finite. Differences of infinities
// would otherwise turn up as NaN.
#pragma once

#include "cpu/kernels/regions.h"

namespace lazuli::kernels {

bool slide_by_winograd(const Convolution& how, Direction direction, const float* source,
                       const float* weight, float* target, const Team& team);
bool weight_gradient_by_winograd(const Convolution& how, const float* input, const float* grad,
                                 float* result, const Team& team);

}  // namespace lazuli::kernels
