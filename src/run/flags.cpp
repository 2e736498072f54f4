#include "run/flags.h"

#include "run/backend.h"

namespace lazuli::run {

pjrt::Options with_defaults(pjrt::Options flags, std::string_view text) {
  if (Backend::get().client.platform() == "cpu") {
    flags.try_emplace("xla_cpu_enable_fast_min_max", false);  // it loses NaN
    // XNNPACK, chosen on AMD's processors, packs a weight once and misses its updates in place.
    flags.try_emplace("xla_cpu_use_xnnpack", false);
    flags.try_emplace("xla_cpu_prefer_vector_width", int64_t{512});
    // That pass removes barriers before the program is scheduled, which undoes checkpointing.
    if (text.find("stablehlo.optimization_barrier") != std::string_view::npos)
      flags.try_emplace("xla_disable_hlo_passes", std::string("cse_barrier_expander"));
    // By default, XLA aborts the process if one device is 40 s behind another.
    if (Backend::get().is_partitioned)
      flags.try_emplace("xla_cpu_collective_call_terminate_timeout_seconds", int64_t{86400});
  }
  flags.insert(Backend::get().plugin_flags.begin(), Backend::get().plugin_flags.end());
  return flags;
}

}  // namespace lazuli::run
