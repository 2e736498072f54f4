// What kind of device it is, how much memory it uses, and how many bits it keeps.
#include "base/ledger.h"
#include "base/machine.h"
#include "compile/backend.h"
#include "compile/narrowing.h"
#include "compile/preferences.h"
#include "pjrt/description.h"
#include "python/bindings.h"

namespace lazuli::python {
namespace {

/// The bytes in use, their peak, and their limit or 0.
std::tuple<int64_t, int64_t, int64_t> memory_use(int index) {
  const compile::Backend& backend = compile::Backend::get();
  const bool is_cpu = backend.platform == "cpu";
  if (const auto use = is_cpu ? std::nullopt : backend.client().memory_use(backend.device(index)))
    return {use->used, use->peak, use->limit};
  const Ledger& ledger = Ledger::of(index);
  return {ledger.used, ledger.peak, is_cpu ? usable_memory() : 0};
}

std::string device_kind(size_t index) {
  const pjrt::Client& client = compile::Backend::get().client();
  return pjrt::device_kind(client, client.devices().at(index));
}

}  // namespace

void bind_hardware(py::module_& module) {
  module.def("_device_kind", device_kind, py::call_guard<py::gil_scoped_release>());
  module.def("_memory_use", memory_use, py::call_guard<py::gil_scoped_release>());
  module.def("_narrowing_is_outdated", compile::narrowing_is_outdated);
  module.def("_product_precision", [] { return static_cast<int>(compile::preferred_precision()); });
  module.def("_set_product_precision", [](uint8_t level) {
    compile::prefer_precision(static_cast<compile::Precision>(level));
  });
}

}  // namespace lazuli::python
