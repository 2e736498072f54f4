// Ops that change how a tensor sees its storage, or which storage it sees. None computes anything.
#include <ATen/EmptyTensor.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/is_set_to_native.h>
#include <ATen/ops/set_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_as_complex_native.h>
#include <ATen/ops/view_as_real_native.h>
#include <ATen/ops/view_native.h>
#include <torch/library.h>

#include "device/autograd/strided_gradients.h"
#include "device/factories.h"
#include "device/storage.h"
#include "run/runtime.h"
#include "trace/kernel.h"

namespace lazuli::device {
namespace {

/// All the whole elements of `dtype` in the storage, as a vector.
at::Tensor flat_view(const c10::Storage& storage, c10::ScalarType dtype) {
  at::Tensor flat = at::detail::make_tensor<c10::TensorImpl>(
      c10::Storage(storage), c10::DispatchKeySet(c10::DispatchKey::XLA),
      c10::scalarTypeToTypeMeta(dtype));
  flat.unsafeGetTensorImpl()->set_sizes_contiguous(
      {static_cast<int64_t>(storage.nbytes() / flat.itemsize())});
  return flat;
}

/// Makes the storage large enough for the tensor, and keeps what it holds.
void grow_storage(const at::Tensor& tensor) {
  const size_t bytes = at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(),
                                                        tensor.itemsize(), tensor.storage_offset());
  const c10::Storage& storage = tensor.storage();
  if (bytes <= storage.nbytes()) return;
  const c10::ScalarType dtype = tensor.scalar_type();
  const bool is_whole = tensor.storage_offset() == 0 && tensor.is_non_overlapping_and_dense();
  const at::Tensor grown = make_tensor(make_blank_data(
      is_whole ? trace::dense_layout(dtype, tensor.sizes().vec(), tensor.strides().vec())
               : trace::flat_layout(dtype, static_cast<int64_t>(bytes / tensor.itemsize())),
      tensor.device().index()));
  if (storage.nbytes() > 0) {
    const trace::PlainDispatch plain;
    const at::Tensor old =
        flat_view(storage, storage.nbytes() % tensor.itemsize() == 0 ? dtype : c10::kByte);
    flat_view(grown.storage(), old.scalar_type()).narrow(0, 0, old.numel()).copy_(old);
  }
  const auto lock = run::Runtime::of(tensor.device().index()).lock();
  storage.set_data_ptr_noswap(make_data(slot_of(grown.storage()).cell, tensor.device().index()));
  storage.set_nbytes(bytes);
}

/// A storage that was made as bytes, by `torch.load` for one, takes the type of its first tensor.
/// Otherwise each program would have to reinterpret it.
void adopt_type(const at::Tensor& tensor) {
  if (tensor.storage().nbytes() % tensor.itemsize() != 0 || tensor.scalar_type() == c10::kByte)
    return;
  run::Runtime& runtime = run::Runtime::of(tensor.device().index());
  trace::Slot& slot = slot_of(tensor.storage());
  trace::LayoutPtr layout =
      covers_storage(tensor)
          ? trace::dense_layout(tensor.scalar_type(), tensor.sizes().vec(), tensor.strides().vec())
          : trace::flat_layout(tensor.scalar_type(),
                               static_cast<int64_t>(tensor.storage().nbytes() / tensor.itemsize()));
  const auto lock = runtime.lock();
  trace::Cell& cell = *slot.cell;
  if (cell.layout->dtype != c10::kByte || slot.cell.use_count() > 1) return;
  if (cell.state == trace::Cell::State::blank || (cell.host && !cell.buffer))
    cell.layout = std::move(layout);
}

const at::Tensor& restride(const at::Tensor& self, c10::SymIntArrayRef sizes,
                           c10::SymIntArrayRef strides, std::optional<c10::SymInt> offset) {
  derive_by_strides(at::native::as_strided__symint(self, sizes, strides, std::move(offset)));
  return self;
}

const at::Tensor& resize(const at::Tensor& self, c10::IntArrayRef sizes,
                         std::optional<c10::MemoryFormat> format) {
  if (self.sizes() != sizes || format) {
    self.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, format_strides(sizes, format));
    derive_by_strides(self);
  }
  grow_storage(self);
  return self;
}

at::Tensor& set_storage(at::Tensor& self, c10::Storage storage, int64_t offset,
                        c10::IntArrayRef sizes, c10::IntArrayRef strides) {
  at::native::checkSetStorage(self, std::move(storage), offset, sizes, strides, false);
  self.unsafeGetTensorImpl()->set_sizes_and_strides(
      sizes, strides.data() != nullptr ? strides.vec() : format_strides(sizes, std::nullopt),
      offset);
  grow_storage(self);
  adopt_type(self);
  return self;
}

at::Tensor& set_empty(at::Tensor& self) {
  const at::Tensor empty = make_tensor(
      make_blank_data(trace::flat_layout(self.scalar_type(), 0), self.device().index()));
  return set_storage(self, empty.storage(), 0, {0}, {});
}

/// Lets `module.to('xla')` change parameters in place, which keeps tied weights tied.
bool can_share_metadata(const at::Tensor& self, const at::Tensor& from) {
  const auto is_plain = [](const at::Tensor& tensor) {
    return (tensor.is_cpu() || tensor.is_xla()) && tensor.layout() == c10::kStrided &&
           !tensor.is_quantized() && !tensor.is_nested();
  };
  return is_plain(self) && is_plain(from);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, XLA, m) {
  m.impl("as_strided", at::native::as_strided_tensorimpl);
  m.impl("as_strided_", restride);
  m.impl("view", at::native::view);
  m.impl("_reshape_alias", at::native::_reshape_alias);
  m.impl("unfold", at::native::unfold);
  m.impl("view_as_real", at::native::view_as_real);
  m.impl("view_as_complex", at::native::view_as_complex);
  m.impl("is_set_to", at::native::is_set_to);
  m.impl("_lazy_clone", [](const at::Tensor& self) { return self.clone(); });
  m.impl("resize_", resize);
  m.impl("set_", set_empty);
  m.impl("set_.source_Storage",
         static_cast<at::Tensor& (*)(at::Tensor&, c10::Storage)>(at::native::set_));
  m.impl("set_.source_Storage_storage_offset", set_storage);
  m.impl("set_.source_Tensor", at::native::set_tensor_);
  m.impl("_has_compatible_shallow_copy_type", can_share_metadata);
}

TORCH_LIBRARY_IMPL(aten, AutogradXLA, m) {
  m.impl("_has_compatible_shallow_copy_type", can_share_metadata);
}

}  // namespace lazuli::device
