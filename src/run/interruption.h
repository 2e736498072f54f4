// Ctrl-C for loops. They run under a device's lock or inside a program, where Python's signal
// handlers cannot, and nothing says that they end.
#pragma once

#include <c10/util/Exception.h>

#include "lower/context.h"
#include "run/embedder.h"

namespace lazuli::run {

/// One run of one loop. It is due to stop a second after a SIGINT, so that a program which handles
/// that signal and goes on loses only a loop that seems endless.
class LoopWatch {
 public:
  static constexpr const char* message = "The loop was stopped by Ctrl-C.";

  /// Only signals after the first call count.
  bool is_due();

 private:
  int64_t signals_seen_ = 0;
  int64_t deadline_ = 0;  // 0 before the first call
};

/// A new LoopWatch as a value of a program.
hlo::Value emit_loop_watch();
/// If the loop is `going_on`, calls `is_due`, which `checks` gets to report. Returns the watch.
hlo::Value emit_look(hlo::Value watch, hlo::Value going_on, std::vector<lower::Check>& checks);

/// Runs `work`, which must not leave a device's lock held. If it fails because Ctrl-C has stopped a
/// loop, what Python's handler raises takes the place of that error.
template <class Work>
auto heeding_ctrl_c(Work work) {
  try {
    return work();
  } catch (const c10::Error&) {
    embedder().check_interrupt();
    throw;
  }
}

}  // namespace lazuli::run
