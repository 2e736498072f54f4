#include "pjrt/exit.h"

#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>

#include "pjrt/client.h"

namespace lazuli::pjrt {
namespace {

std::atomic<int> busy = 0;
std::atomic<bool> has_failed = false;

void leave(int status, void*) {
  const bool hides_failure = has_failed && status == 0;
  if ((busy == 0 && !hides_failure) || in_forked_child()) return;
  std::fflush(nullptr);
  _exit(hides_failure ? EXIT_FAILURE : status);
}

}  // namespace

Busy::Busy() { ++busy; }
Busy::~Busy() { --busy; }

void leave_at_once_if_busy() { on_exit(leave, nullptr); }
void fail_at_exit() { has_failed = true; }

}  // namespace lazuli::pjrt
