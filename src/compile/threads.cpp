#include "compile/threads.h"

#include <ATen/Parallel.h>

#include "base/machine.h"
#include "base/settings.h"
#include "compile/backend.h"
#include "pjrt/pool.h"

namespace lazuli::compile {
namespace {

/// Null if it is not ours to choose.
std::optional<int64_t> thread_count() {
  const Backend& backend = Backend::get();
  static const bool is_fixed = text_setting("PJRT_NPROC").has_value();
  if (!backend.owns_threads || is_fixed) return std::nullopt;
  // Devices that wait for each other need a thread each.
  const int64_t fewest = backend.target.partitions;
  return std::max(std::min<int64_t>(at::get_num_threads(), core_quota()), fewest);
}

}  // namespace

void obey_thread_count() {
  if (const std::optional<int64_t> count = thread_count())
    pjrt::limit_working_threads(Backend::get().client(), *count);
}

bool is_single_threaded() { return thread_count() == 1; }

}  // namespace lazuli::compile
