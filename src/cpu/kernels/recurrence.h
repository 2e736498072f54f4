// A recurrent layer's loop over time. The sequences of a batch do not meet, so each thread takes
// some of them from start to end. All arrays but the weight are dense.
#pragma once

#include "cpu/kernels/product.h"

namespace lazuli::kernels {

struct Recurrence {
  int64_t cell = 0, length = 1, batch = 1, width = 1;
  Strided<2> weight;  // [gates * width, width]
};

/// `first` holds the first state, and the other arrays for all steps.
void recur(const Recurrence& how, const float* weight, const CellStep& first, const Team& team);
/// The same backwards. `grad_hidden` and `grad_memory` end as the gradients of the first state.
void recur_backward(const Recurrence& how, const float* weight, const CellGradient& first,
                    const Team& team);

}  // namespace lazuli::kernels
