#include "pjrt/exit.h"

#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>

#include "pjrt/client.h"

namespace lazuli::pjrt {
namespace {

std::atomic<int> busy = 0;

void leave(int status, void*) {
  if (busy == 0 || in_forked_child()) return;
  std::fflush(nullptr);
  _exit(status);
}

}  // namespace

Busy::Busy() { ++busy; }
Busy::~Busy() { --busy; }

void leave_at_once_if_busy() { on_exit(leave, nullptr); }

}  // namespace lazuli::pjrt
