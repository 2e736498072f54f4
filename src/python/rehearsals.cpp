// Trying out programs for hardware that is not there.
#include <torch/csrc/utils/pybind.h>

#include "compile/backend.h"
#include "pjrt/topology.h"
#include "python/bindings.h"
#include "trace/layout.h"

namespace lazuli::python {
namespace {

using Tensors = std::vector<at::Tensor>;

/// Runs a program of replicas on this process's devices, as if each were in a process of its own.
/// Both lists have contiguous CPU tensors, those of one replica after those of the other.
void run_as_replicas(const std::string& stablehlo, const Tensors& arguments,
                     const Tensors& results) {
  const pjrt::Client& client = compile::Backend::get().client();
  const std::vector<PJRT_Device*>& devices = client.devices();
  std::vector<pjrt::BufferPtr> held;
  std::vector<PJRT_Buffer*> buffers;
  for (const at::Tensor& argument : arguments) {
    const pjrt::HostArray array{argument.data_ptr(), trace::carrier_type(argument.scalar_type()),
                                argument.sizes()};
    held.push_back(client.upload(devices[held.size() * devices.size() / arguments.size()], array));
    buffers.push_back(held.back()->raw());
  }
  const auto executable = client.compile(stablehlo, {}, pjrt::Spread::replicas);
  held = executable->launch(devices, buffers, {}, results.size() / devices.size(),
                            [](const std::exception_ptr&) {});
  for (size_t i = 0; i < results.size(); ++i)
    held[i]->download(results[i].data_ptr(), results[i].nbytes());
}

}  // namespace

void bind_rehearsals(py::module_& module) {
  using WithoutGil = py::call_guard<py::gil_scoped_release>;
  py::class_<pjrt::Topology>(module, "_Topology")
      .def(py::init<std::string, std::string, pjrt::Options, int64_t>())
      .def(
          "compile",
          [](const pjrt::Topology& self, const std::string& stablehlo, const pjrt::Options& flags,
             uint8_t spread) {
            return self.compile(stablehlo, flags, static_cast<pjrt::Spread>(spread));
          },
          WithoutGil());
  module.def("_run_as_replicas", run_as_replicas, WithoutGil());
}

}  // namespace lazuli::python
