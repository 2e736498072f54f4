// Before 2.13, PyTorch asks for the values of symbolic sizes where it broadcasts.
#pragma once

#include <ATen/core/Tensor.h>
#include <torch/version.h>

namespace lazuli::device::compat {

inline constexpr bool broadcasts_symbols = TORCH_VERSION_MINOR >= 13;

// Each of these takes it as known that symbolic sizes which meet are equal.

c10::SymDimVector broadcast_sizes(c10::SymIntArrayRef a, c10::SymIntArrayRef b);
std::vector<at::Tensor> broadcast_tensors(std::vector<at::Tensor> tensors);
/// For operands that are not scalars.
at::Tensor matmul(const at::Tensor& a, const at::Tensor& b);

}  // namespace lazuli::device::compat
