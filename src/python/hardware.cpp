// What kind of device it is, how much memory it uses, and how many bits it keeps.
#include "base/ledger.h"
#include "base/machine.h"
#include "hlo/precision.h"
#include "pjrt/description.h"
#include "python/bindings.h"
#include "compile/backend.h"
#include "compile/narrowing.h"

namespace lazuli::python {
namespace {

/// The bytes in use, their peak, and their limit or 0.
std::tuple<int64_t, int64_t, int64_t> memory_use(size_t index) {
  const pjrt::Client& client = run::Backend::get().client;
  PJRT_Device* device = client.devices().at(index);
  if (const auto use = client.memory_use(device)) return {use->used, use->peak, use->limit};
  const Ledger& ledger = Ledger::of(device);
  return {ledger.used, ledger.peak, client.platform() == "cpu" ? usable_memory() : 0};
}

std::string device_kind(size_t index) {
  const pjrt::Client& client = run::Backend::get().client;
  return pjrt::device_kind(client, client.devices().at(index));
}

}  // namespace

void bind_hardware(py::module_& module) {
  module.def("_device_kind", device_kind, py::call_guard<py::gil_scoped_release>());
  module.def("_memory_use", memory_use, py::call_guard<py::gil_scoped_release>());
  module.def("_narrowing_is_outdated", run::narrowing_is_outdated);
  module.def("_product_precision", [] { return static_cast<int>(hlo::product_precision.load()); });
  module.def("_set_product_precision",
             [](uint8_t level) { hlo::product_precision = static_cast<hlo::Precision>(level); });
}

}  // namespace lazuli::python
