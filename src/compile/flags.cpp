#include "compile/flags.h"

namespace lazuli::compile {
namespace {

void disable_pass(pjrt::Options& flags, std::string_view name) {
  auto& disabled = flags.try_emplace("xla_disable_hlo_passes", std::string()).first->second;
  if (auto* names = std::get_if<std::string>(&disabled))
    *names += text(names->empty() ? "" : ",", name);
}

}  // namespace

Barriers barriers_in(const hlo::Region& main) {
  Barriers found = Barriers::none;
  for (const hlo::Value& value : main.body) {
    if (value.instruction().opcode == "stablehlo.optimization_barrier")
      found = Barriers::outside_regions;
    for (const hlo::Region& inner : value.instruction().regions) {
      if (barriers_in(inner) != Barriers::none) return Barriers::anywhere;
    }
  }
  return found;
}

pjrt::Options flags_for(const Target& target, Barriers barriers) {
  pjrt::Options flags = target.flags;
  // Otherwise a value skips its rounding to 16 bits, and with that its overflow.
  flags.try_emplace("xla_allow_excess_precision", false);
  // Processes would wait for each other to tune a program that only one of them has.
  if (target.kind == Target::Kind::cuda) flags.try_emplace("xla_gpu_shard_autotuning", false);
  if (!target.has_cpu_compiler) return flags;
  flags.try_emplace("xla_cpu_enable_fast_min_max", false);  // it loses NaN
  // XNNPACK, chosen on AMD's processors, packs a weight once and misses its updates in place.
  flags.try_emplace("xla_cpu_use_xnnpack", false);
  flags.try_emplace("xla_cpu_prefer_vector_width", int64_t{512});
  // It gives products in 16 bits, which only portable programs have, a form that cannot be run.
  if (target.kind != Target::Kind::cpu) disable_pass(flags, "transpose-folding");
  // It removes barriers before the program is scheduled, which undoes checkpointing.
  if (barriers != Barriers::none) disable_pass(flags, "cse_barrier_expander");
  // It hands small loops to an emitter that knows no barriers.
  if (barriers == Barriers::anywhere) disable_pass(flags, "small-while-loop-hoisting");
  // By default, XLA aborts the process if one device is 40 s behind another.
  if (target.partitions > 1)
    flags.try_emplace("xla_cpu_collective_call_terminate_timeout_seconds", int64_t{86400});
  if (target.is_single_threaded) {
    flags.try_emplace("xla_cpu_multi_thread_eigen", false);
    disable_pass(flags, "cpu-parallel-task-assigner");
  }
  return flags;
}

}  // namespace lazuli::compile
