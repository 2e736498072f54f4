#pragma once

#include <ATen/core/Tensor.h>

namespace lazuli::device::compat {

/// Whether a backward pass from these tensors may compute a gradient on our device.
bool backward_reaches_device(const std::vector<at::Tensor>& roots);

}  // namespace lazuli::device::compat
