#include "run/runtime.h"

#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

#include "base/machine.h"
#include "compile/backend.h"
#include "compile/disk_cache.h"
#include "compile/preferences.h"
#include "debug/observer.h"
#include "device/generator.h"
#include "device/record.h"
#include "device/storage.h"
#include "pjrt/exit.h"
#include "python/bindings.h"
#include "run/executor.h"
#include "run/interruption.h"

namespace lazuli::python {
namespace {

using Tensors = std::vector<at::Tensor>;

trace::Slot& slot_of(const at::Tensor& tensor) {
  TORCH_CHECK(tensor.is_xla(), "Expected an xla tensor, but got one on ", tensor.device(), ".");
  return device::slot_of(tensor.storage());
}

void wait(int index) {
  run::heeding_ctrl_c([&] { run::Runtime::of(index).wait(); });
}

std::optional<std::string> sync(int index, bool waits, bool identify) {
  static Counter& steps = Counter::named("MarkStep");
  steps.add();
  const std::optional<Hash> identity =
      run::heeding_ctrl_c([&] { return run::Runtime::of(index).sync(identify); });
  if (waits || compile::Backend::get().settings.sync_waits) wait(index);
  return identity ? std::optional(identity->hex()) : std::nullopt;
}

/// The time, if the thread has recorded an op that may yet turn out to fail.
std::optional<uint64_t> time_in_doubt(int index) {
  if (!compile::Backend::started() || pjrt::in_forked_child() ||
      !run::Runtime::of(index).has_doubts())
    return std::nullopt;
  return trace::tick();
}

/// The time, if a step that cannot have its memory is undone as a whole, as on an accelerator.
std::optional<uint64_t> time_at_risk() {
  return run::Executor::current().interprets() ? std::nullopt : std::optional(trace::tick());
}

void resolve_doubts(int index) {
  run::heeding_ctrl_c([&] { run::Runtime::of(index).resolve_doubts(); });
}

void wind_up(int index, bool runs_doubts) {
  run::heeding_ctrl_c([&] { run::Runtime::of(index).wind_up(runs_doubts); });
}

std::optional<at::Tensor> latest_result(int index) {
  trace::CellPtr cell = run::Runtime::of(index).latest_result();
  if (!cell) return std::nullopt;
  return device::make_tensor(
      device::make_data(std::move(cell), static_cast<c10::DeviceIndex>(index)));
}

size_t device_count() {
  const compile::Backend& backend = compile::Backend::get();
  return backend.is_partitioned() ? 1 : backend.device_count;
}

std::pair<std::string, std::string> platform() {
  const pjrt::Client& client = compile::Backend::get().client();
  return {client.platform(), client.version()};
}

std::vector<std::string> lowered_op_names() {
  std::vector<std::string> names;
  for (const lower::Lowering& lowering : lower::all_lowerings()) names.push_back(lowering.name());
  return names;
}

}  // namespace

void bind_runtime(py::module_& module) {
  device::register_recorder();
  run::Watcher::make = []() -> std::unique_ptr<run::Watcher> {
    return std::make_unique<debug::Observer>();
  };
  // Registered before the package's other exit handlers, so it runs after them.
  py::module_::import("atexit").attr("register")(py::cpp_function(pjrt::leave_at_once_if_busy));
  const auto without_gil = [&](const char* name, auto function) {
    module.def(name, torch::wrap_pybind_function_no_gil(std::move(function)));
  };
  without_gil("_sync", sync);
  without_gil("_latest_result", latest_result);
  without_gil("_wait", wait);
  without_gil("_time_in_doubt", time_in_doubt);
  without_gil("_time_at_risk", time_at_risk);
  without_gil("_resolve_doubts", resolve_doubts);
  without_gil("_wind_up", wind_up);
  without_gil("_device_count", device_count);
  without_gil("_platform", platform);

  module.def("_started", compile::Backend::started);
  module.def("_is_forked", pjrt::in_forked_child);
  module.def("_current_device", [] { return static_cast<int>(device::current_index()); });
  module.def("_set_current_device",
             [](int index) { device::current_index() = static_cast<c10::DeviceIndex>(index); });
  module.def("_xla_get_tensor_id", [](const at::Tensor& tensor) {
    return reinterpret_cast<uintptr_t>(&slot_of(tensor));
  });
  module.def("_default_generator", [](int index) {
    return device::default_generator(static_cast<c10::DeviceIndex>(index));
  });
  module.def("_seed_all_devices", device::seed_all_devices);
  module.def("_set_compile_flags", compile::set_compile_flags);
  module.def("_set_thread_flags", compile::set_thread_flags);
  module.def("_was_undone", run::Failures::has_undone);
  module.def("_fail_at_exit", pjrt::fail_at_exit);
  module.def("_container_limits", [](const std::string& root) {
    const ContainerLimits limits = ContainerLimits::read(root);
    return std::pair(limits.bytes, limits.cores);
  });
  module.def("_programs_in_memory", compile::programs_in_memory);
  module.def("_use_cache_folder", compile::use_cache_folder);
  module.def("_cache_folder", compile::cache_folder);
  module.def("_lowered_ops", lowered_op_names);
  module.def("_is_eager", [] { return run::thread_mode().eager; });
  module.def("_exchange_eager",
             [](bool eager) { return std::exchange(run::thread_mode().eager, eager); });
  module.def("_exchange_compiles", [](uint8_t when) {
    return static_cast<int>(
        std::exchange(run::thread_mode().compiles, static_cast<run::Compiles>(when)));
  });
  module.def("_exchange_full_graph",
             [](bool full) { return std::exchange(run::thread_mode().full_graph, full); });
}

}  // namespace lazuli::python
