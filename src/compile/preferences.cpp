#include "compile/preferences.h"
#include <atomic>
#include <mutex>
#include "compile/backend.h"
#include "compile/threads.h"

namespace lazuli::compile {
namespace {

std::atomic<Precision> chosen_precision = Precision::highest;
std::mutex flags_mutex;
pjrt::Options& process_flags = *new pjrt::Options;  // a thread may compile during exit
thread_local pjrt::Options thread_flags;

}  // namespace

Target current_target() {
  Target target = Backend::get().target;
  target.precision = chosen_precision;
  target.is_single_threaded = is_single_threaded();
  const std::lock_guard lock(flags_mutex);
  for (const pjrt::Options* flags : {&process_flags, &thread_flags}) {
    for (const auto& [name, value] : *flags) target.flags[name] = value;
  }
  return target;
}

Precision preferred_precision() { return chosen_precision; }
void prefer_precision(Precision precision) { chosen_precision = precision; }

void set_compile_flags(pjrt::Options flags) {
  const std::lock_guard lock(flags_mutex);
  process_flags = std::move(flags);
}

void set_thread_flags(pjrt::Options flags) { thread_flags = std::move(flags); }

}  // namespace lazuli::compile
