#include "base/metrics.h"

#include "base/settings.h"
#include "python/bindings.h"

namespace lazuli::python {
namespace {

/// Sample times are in seconds since the epoch.
py::dict metrics() {
  const auto seconds = [](auto time) {
    return std::chrono::duration<double>(time.time_since_epoch()).count();
  };
  const double shift = seconds(std::chrono::system_clock::now()) - seconds(Clock::now());
  py::dict all;
  for (const auto& [name, data] : Metric::all()) {
    py::list samples;
    for (const auto& [time, value] : data.recent)
      samples.append(py::make_tuple(seconds(time) + shift, value));
    all[name.c_str()] = py::make_tuple(data.total_samples, data.accumulator, py::tuple(samples));
  }
  return all;
}

}  // namespace

void bind_metrics(py::module_& module) {
  module.def("_metrics", metrics);
  module.def("_counters", Counter::all);
  module.def("_clear_metrics", Metric::clear_all);
  module.def("_clear_counters", Counter::clear_all);
  module.def("_add_to_counter",
             [](const std::string& name, int64_t amount) { Counter::named(name).add(amount); });
  module.def("_text_setting", [](const char* variable) -> py::object {
    const std::optional<std::string> value = text_setting(variable);
    if (!value) return py::none();
    return py::module_::import("os").attr("fsdecode")(py::bytes(*value));  // it may be no UTF-8
  });
  module.def("_flag_setting", flag_setting);
  module.def("_count_setting", count_setting);
}

}  // namespace lazuli::python
