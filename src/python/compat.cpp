// What the wrappers of PyTorch's private functions need.
#include <torch/csrc/utils/pybind.h>

#include "device/compat/backward_graph.h"
#include "device/compat/hooks.h"
#include "device/sparse/sparse.h"
#include "device/unedited/mixing.h"
#include "python/bindings.h"

namespace lazuli::python {
namespace {

void swap_storage_contents(const at::Tensor& first, const at::Tensor& second) {
  c10::StorageImpl& one = *first.storage().unsafeGetStorageImpl();
  c10::StorageImpl& other = *second.storage().unsafeGetStorageImpl();
  const size_t bytes = one.nbytes();
  one.set_nbytes(other.nbytes());
  other.set_nbytes(bytes);
  std::swap(one.mutable_data_ptr(), other.mutable_data_ptr());
}

}  // namespace

void bind_compat(py::module_& module) {
  device::compat::require_own_hooks();
  module.def("_backward_reaches_device", device::compat::backward_reaches_device);
  module.def("_mix_devices", [] { device::mixes_devices = true; });
  module.def("_draw_on_host", device::draw_on_host);
  device::sparse::register_kernels();
  module.def("_swap_storage_contents", swap_storage_contents);
}

}  // namespace lazuli::python
