#include <ATen/Context.h>
#include <ATen/SparseCsrTensorImpl.h>
#include <ATen/ops/_sparse_compressed_tensor_unsafe.h>
#include <ATen/ops/_validate_sparse_compressed_tensor_args.h>
#include <torch/library.h>

#include "device/sparse/sparse.h"
#include "device/storage.h"

namespace lazuli::device::sparse {
namespace {

using at::Tensor;

/// PyTorch's constructor knows only some devices, so this starts on `meta` and then moves.
class CompressedImpl final : public at::SparseCsrTensorImpl {
 public:
  CompressedImpl(const Tensor& compressed, const Tensor& plain, const Tensor& values,
                 c10::IntArrayRef sizes, c10::Layout layout)
      : SparseCsrTensorImpl(c10::DispatchKeySet(c10::DispatchKey::SparseCsrMeta), c10::kMeta,
                            layout, values.dtype()) {
    _change_backend_component_keys(values.device());
    device_opt_ = values.device();
    set_member_tensors(compressed, plain, values, sizes);
  }

  c10::intrusive_ptr<TensorImpl> shallow_copy_and_detach(const c10::VariableVersion& version,
                                                         bool may_change) const override {
    auto copy = c10::make_intrusive<CompressedImpl>(compressed_indices(), plain_indices(), values(),
                                                    sizes(), layout_);
    TensorImpl::copy_tensor_metadata(this, copy.get(), version, may_change);
    return copy;
  }

  c10::intrusive_ptr<TensorImpl> shallow_copy_and_detach(c10::VariableVersion&& version,
                                                         bool may_change) const override {
    return shallow_copy_and_detach(version, may_change);
  }
};

using Dtype = std::optional<c10::ScalarType>;
using Layout = std::optional<c10::Layout>;
using Device = std::optional<c10::Device>;

Tensor from_parts(const Tensor& compressed, const Tensor& plain, const Tensor& values,
                  c10::IntArrayRef sizes, Dtype dtype, Layout layout, Device device,
                  std::optional<bool> /*pin_memory*/) {
  TORCH_CHECK(layout,
              "sparse_compressed_tensor expected sparse compressed tensor layout but got none");
  const c10::Device place(c10::kXLA, index_of(device.value_or(values.device())));
  if (at::globalContext().checkSparseTensorInvariants() == true)
    at::_validate_sparse_compressed_tensor_args(compressed.cpu(), plain.cpu(), values.cpu(), sizes,
                                                *layout);
  return at::detail::make_tensor<CompressedImpl>(
      compressed.to(place).tensor_data(), plain.to(place).tensor_data(),
      values.to(place, dtype.value_or(values.scalar_type())).tensor_data(), sizes, *layout);
}

Tensor to_copy(const Tensor& self, Dtype dtype, Layout layout, Device device,
               std::optional<bool> /*pin_memory*/, bool /*non_blocking*/,
               std::optional<c10::MemoryFormat> /*format*/) {
  TORCH_CHECK(!layout || layout == self.layout(),
              "to(options) doesn't support converting to a different layout");
  const auto [compressed, plain] = indices_of(self);
  const auto moved = [&](const Tensor& part, c10::ScalarType type) {
    return part.to(device.value_or(self.device()), type, /*non_blocking=*/false, /*copy=*/true);
  };
  const Tensor values = moved(self.values(), dtype.value_or(self.scalar_type()));
  return at::_sparse_compressed_tensor_unsafe(moved(compressed, compressed.scalar_type()),
                                              moved(plain, plain.scalar_type()), values,
                                              self.sizes(), values.options().layout(self.layout()));
}

}  // namespace

std::pair<Tensor, Tensor> indices_of(const Tensor& compressed) {
  const auto& impl =
      dynamic_cast<const at::SparseCsrTensorImpl&>(*compressed.unsafeGetTensorImpl());
  return {impl.compressed_indices(), impl.plain_indices()};
}

TORCH_LIBRARY_IMPL(aten, SparseCsrXLA, m) {
  m.impl("_sparse_compressed_tensor_unsafe", from_parts);
  m.impl("sparse_compressed_tensor.comp_plain_value_size", from_parts);
  m.impl("_to_copy", to_copy);
}

TORCH_LIBRARY_IMPL(aten, AutogradXLA, m) {
  m.impl("_sparse_compressed_tensor_unsafe", torch::CppFunction::makeFallthrough());
}

}  // namespace lazuli::device::sparse
