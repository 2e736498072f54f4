#include "device/bounded/bounded.h"

#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

#include "device/bounded/tensor.h"
#include "python/bindings.h"

namespace lazuli::python {
namespace {

namespace bounded = device::bounded;

void run_without_gil(const std::function<void()>& work) {
  std::optional<py::gil_scoped_release> released;
  if (PyGILState_Check() != 0) released.emplace();
  work();
}

void settle(const at::Tensor& tensor) { bounded::settle(tensor); }

/// Turns the placeholder that PyTorch has made for a SymInt into a tensor that holds it.
void wrap_size(const at::Tensor& placeholder, const c10::SymInt& size) {
  placeholder.unsafeGetTensorImpl()->shallow_copy_from(
      bounded::wrapped_size(bounded::dim_of(size)).getIntrusivePtr());
}

}  // namespace

void bind_bounded(py::module_& module) {
  bounded::run_blocking() = run_without_gil;
  module.def("_before_first_count", [](const py::function& prepare) {
    bounded::before_first_count() = [call = py::handle(prepare).inc_ref()] {
      const py::gil_scoped_acquire gil;
      call();
    };
  });
  module.def("_bounded", torch::wrap_pybind_function_no_gil(bounded::declare));
  module.def("_settle_sizes", torch::wrap_pybind_function_no_gil(settle));
  module.def("_wrap_size", torch::wrap_pybind_function_no_gil(wrap_size));
  module.def("_is_our_symbol", [](const c10::SymNode& node) { return bounded::is_ours(*node); });
  module.def("_exchange_bounded_shapes", [](std::optional<bool> chosen) {
    return std::exchange(bounded::sources_chosen(), chosen);
  });
}

}  // namespace lazuli::python
