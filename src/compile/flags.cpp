#include "compile/flags.h"

#include <ranges>

#include "compile/backend.h"

namespace lazuli::run {
namespace {

/// The first removes barriers before the program is scheduled, which undoes checkpointing. The
/// second hands small loops to an emitter that knows no barriers.
std::string passes_against_barriers(std::string_view text) {
  bool has_barrier = false;
  int64_t depth = 0;
  for (const auto& characters : std::views::split(text, '\n')) {
    const std::string_view line(characters.begin(), characters.end());
    depth += static_cast<int>(line.ends_with("({")) - static_cast<int>(line.starts_with("  })"));
    if (line.find("stablehlo.optimization_barrier") == std::string_view::npos) continue;
    if (depth > 0) return "cse_barrier_expander,small-while-loop-hoisting";
    has_barrier = true;
  }
  return has_barrier ? "cse_barrier_expander" : "";
}

}  // namespace

pjrt::Options with_defaults(pjrt::Options flags, std::string_view text) {
  // Otherwise a value skips its rounding to 16 bits, and with that its overflow.
  flags.try_emplace("xla_allow_excess_precision", false);
  if (Backend::get().client.platform() == "cpu") {
    flags.try_emplace("xla_cpu_enable_fast_min_max", false);  // it loses NaN
    // XNNPACK, chosen on AMD's processors, packs a weight once and misses its updates in place.
    flags.try_emplace("xla_cpu_use_xnnpack", false);
    flags.try_emplace("xla_cpu_prefer_vector_width", int64_t{512});
    if (const std::string passes = passes_against_barriers(text); !passes.empty())
      flags.try_emplace("xla_disable_hlo_passes", passes);
    // By default, XLA aborts the process if one device is 40 s behind another.
    if (Backend::get().is_partitioned)
      flags.try_emplace("xla_cpu_collective_call_terminate_timeout_seconds", int64_t{86400});
  }
  flags.insert(Backend::get().plugin_flags.begin(), Backend::get().plugin_flags.end());
  return flags;
}

}  // namespace lazuli::run
