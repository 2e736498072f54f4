// Sparse tensors are PyTorch's own, around indices and values that are on the device.
//
//   kernels     which op takes which way; most run on the host
//   compressed  making CSR tensors and their kin
//   arithmetic  what training repeats, as recorded dense ops
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace lazuli::device::sparse {

void register_kernels();

/// The compressed indices and the plain ones.
std::pair<at::Tensor, at::Tensor> indices_of(const at::Tensor& compressed);

/// The result, unless the call is not of a kind that is recorded.
using Shortcut = std::optional<at::Tensor> (*)(c10::ArrayRef<c10::IValue> arguments);
/// Null for most ops. The name is such as "aten::add_.Tensor".
Shortcut shortcut_for(const std::string& name);

}  // namespace lazuli::device::sparse
