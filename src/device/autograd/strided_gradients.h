// After a write, autograd derives a view from its base anew. On the CPU it uses the view's strides;
// for `xla` it would replay the chain of view ops. That goes wrong if `as_strided` has reached
// beyond the view that it was called on, or if an op such as `t_` has since changed the base or the
// view.
#pragma once

#include <ATen/core/Tensor.h>

namespace lazuli::device {

/// Makes autograd use the strides that `view` has now. Other tensors are left alone.
void derive_by_strides(const at::Tensor& view);

}  // namespace lazuli::device
