#pragma once

#include "device/bounded/symbols.h"
#include "lower/open_view.h"

namespace lazuli::device::bounded {

using lower::OpenView;

/// Whether its sizes, strides or offset are SymInts. They may have been settled since.
inline bool is_symbolic(const at::Tensor& tensor) {
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  return impl.has_symbolic_sizes_strides() && !impl.is_python_dispatch() && impl.is_xla();
}

/// With the `current` sizes. Any tensor has one.
OpenView view_of(const at::Tensor& tensor);
bool is_open(const OpenView& view);

/// Another view of the storage of `base`. Autograd is not told.
at::Tensor strided(const at::Tensor& base, const OpenView& view);
/// A contiguous view of the start of the storage.
at::Tensor contiguous_view(const at::Tensor& base, const Shape& sizes);
/// Makes a symbolic tensor an ordinary one, in place. Its sizes have to be settled.
void make_plain(const at::Tensor& tensor);
/// Settles the tensor's sizes, if it has any that are open, and makes it an ordinary one.
void settle(const at::Tensor& tensor);

/// Throws NeedsFixedSize if an open size meets one that it cannot be taken to equal. It may turn
/// out to be 1, which PyTorch's own broadcasting does not ask.
void require_broadcast(const c10::SymInt& a, const c10::SymInt& b);
/// The same for all axes, aligned at the end, but for the last `spared`.
void require_broadcast(const at::Tensor& a, const at::Tensor& b, int64_t spared = 0);

/// Where an op takes a tensor and is given a number, PyTorch wraps it. This is a wrapped size: a
/// scalar on the device, that counts as a Python integer when types are promoted.
at::Tensor wrapped_size(const Dim& size);
/// Null for any other tensor.
std::optional<Dim> size_wrapped_in(const at::Tensor& tensor);
inline bool is_wrapped_size(const at::Tensor& tensor) {
  return tensor.unsafeGetTensorImpl()->is_wrapped_number() && tensor.is_xla();
}

}  // namespace lazuli::device::bounded
