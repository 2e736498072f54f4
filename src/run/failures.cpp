#include "run/failures.h"

namespace lazuli::run {
namespace {

struct Period {
  uint64_t start = 0, end = 0;
};

thread_local Period undone;

}  // namespace

void Failures::add(const trace::Unwinding& unwinding) {
  unheard_.try_emplace(unwinding.thread(),
                       Failure{unwinding.error(), unwinding.time(), unwinding.has_undone_writes()});
}

void Failures::add(trace::ThreadId thread, const std::exception_ptr& error) {
  unheard_.try_emplace(thread, Failure{error});
}

void Failures::raise_own() {
  if (unheard_.empty()) return;
  const auto entry = unheard_.extract(trace::this_thread());
  if (!entry) return;
  if (entry.mapped().time != 0) undone = {entry.mapped().time, trace::tick()};
  std::rethrow_exception(entry.mapped().error);
}

void Failures::raise(const std::exception_ptr& error) {
  raise_own();
  // The program has now had its exception. The thread at fault needs one too only if it lost
  // writes.
  for (auto& [thread, failure] : unheard_) failure.was_heard_elsewhere |= failure.error == error;
  std::erase_if(unheard_, [](const auto& entry) {
    return entry.second.was_heard_elsewhere && !entry.second.has_undone_writes;
  });
  std::rethrow_exception(error);
}

void Failures::raise_any() {
  while (!unheard_.empty()) {
    const Failure failure = unheard_.extract(unheard_.begin()).mapped();
    if (!failure.was_heard_elsewhere) std::rethrow_exception(failure.error);
  }
}

bool Failures::has_undone(uint64_t time) { return undone.start < time && time < undone.end; }

}  // namespace lazuli::run
