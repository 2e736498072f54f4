#include "compile/pipeline.h"
#include <unistd.h>
#include <atomic>
#include <filesystem>
#include <fstream>
#include "base/settings.h"
#include "cpu/passes.h"
#include "gpu/passes.h"
#include "passes/small_writes.h"

namespace lazuli::compile {
namespace {

struct Pass {
  std::string_view name;
  std::function<void(hlo::Builder&)> run;
  bool applies = true;
};

std::vector<Pass> passes_for(const Target& target) {
  const bool for_cpu = target.kind == Target::Kind::cpu;
  const bool for_cuda = target.kind == Target::Kind::cuda;
  const bool with_kernels = target.calls_kernels;
  return {
      {"fix_sizes", passes::fix_sizes},
      {"sink_transposes", passes::sink_transposes},

      {"store_what_stencils_read", cpu::store_what_stencils_read, for_cpu},
      {"call_layer_kernels", cpu::call_layer_kernels, with_kernels},
      {"unroll_layers", cpu::unroll_layers, for_cpu},
      {"call_cudnn_attention", gpu::call_cudnn_attention, target.calls_cudnn_attention},
      {"multiply_out_integer_convolutions", gpu::multiply_out_integer_convolutions, for_cuda},
      {"expand_layers", passes::expand_layers},
      {"sink_transposes_again", passes::sink_transposes},

      {"saturate_erf", passes::saturate_erf},
      {"sum_one_hots", passes::sum_one_hots},
      {"keep_writes_small", passes::keep_writes_small},
      {"split_long_products", passes::split_long_products},
      {"call_library_functions", cpu::call_library_functions, with_kernels},
      {"call_join_kernel", cpu::call_join_kernel, with_kernels},
      {"call_product_kernels", cpu::call_product_kernels, with_kernels},
      {"spell_out_small_products", cpu::spell_out_small_products, for_cpu},
      {"call_line_kernels", cpu::call_line_kernels, with_kernels},
      {"sort_for_large_top_k", gpu::sort_for_large_top_k, for_cuda},
      {"sort_by_integer_keys", passes::sort_by_integer_keys, !for_cpu},
      {"expand_composites", passes::expand_composites},

      {"reduce_in_stages", cpu::reduce_in_stages, with_kernels},
      {"call_paste_kernel", cpu::call_paste_kernel, with_kernels},
      {"protect_overwrites", passes::protect_overwrites},
      {"gather_updates", cpu::gather_updates, with_kernels},
      {"reach_subnormals", cpu::reach_subnormals, target.has_cpu_compiler},
      {"keep_arithmetic_as_written", passes::keep_arithmetic_as_written},
      {"set_precision",
       [&target](hlo::Builder& program) { passes::set_precision(program, target.precision); }},
  };
}

AfterPass dumping_to(const std::filesystem::path& root) {
  static std::atomic<int> programs = 0;
  const std::filesystem::path folder = root / text(getpid(), '-', ++programs);
  std::filesystem::create_directories(folder);
  return [folder, stage = 0](std::string_view name, hlo::Builder& program) mutable {
    const std::filesystem::path path = folder / text(stage / 10, stage % 10, '-', name, ".mlir");
    ++stage;
    if (!(std::ofstream(path) << program.print().text << std::flush))
      throw Error(text("Cannot write ", path.string(), ", which XLA_DUMP_PASSES asks for."));
  };
}

}  // namespace

void run_passes(hlo::Builder& program, const Target& target, AfterPass after) {
  static const std::optional<std::string> folder = text_setting("XLA_DUMP_PASSES");
  if (!after && folder) after = dumping_to(*folder);
  if (after) after("lowered", program);
  for (const Pass& pass : passes_for(target)) {
    if (!pass.applies) continue;
    pass.run(program);
    if (after) after(pass.name, program);
  }
}

}  // namespace lazuli::compile
