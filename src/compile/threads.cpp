#include "compile/threads.h"

#include <ATen/Parallel.h>

#include "base/machine.h"
#include "base/settings.h"
#include "pjrt/pool.h"
#include "compile/backend.h"

namespace lazuli::run {
namespace {

/// Null if it is not ours to choose.
std::optional<int64_t> thread_count() {
  const Backend& backend = Backend::get();
  static const bool is_fixed = text_setting("PJRT_NPROC").has_value();
  if (!backend.has_ffi_functions || is_fixed) return std::nullopt;
  // Devices that wait for each other need a thread each.
  const int64_t fewest = backend.is_partitioned ? std::ssize(backend.client.devices()) : 1;
  return std::max(std::min<int64_t>(at::get_num_threads(), core_quota()), fewest);
}

}  // namespace

void obey_thread_count() {
  if (const std::optional<int64_t> count = thread_count())
    pjrt::limit_working_threads(Backend::get().client, *count);
}

bool is_single_threaded() { return thread_count() == 1; }

void add_single_thread_flags(pjrt::Options& flags) {
  flags.try_emplace("xla_cpu_multi_thread_eigen", false);
  auto& disabled = flags.try_emplace("xla_disable_hlo_passes", std::string()).first->second;
  if (auto* passes = std::get_if<std::string>(&disabled))
    *passes += text(passes->empty() ? "" : ",", "cpu-parallel-task-assigner");
}

}  // namespace lazuli::run
