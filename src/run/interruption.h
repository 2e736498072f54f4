// Ctrl-C for loops. They run under a device's lock or inside a program, where Python's signal
// handlers cannot, and nothing says that they end.
#pragma once

#include <c10/util/Exception.h>

#include "compile/embedder.h"
#include "lower/context.h"

namespace lazuli::run {

/// One run of one loop. It is due to stop a second after the signal, so that a loop that is about
/// to end is spared.
class LoopWatch {
 public:
  static constexpr const char* message = "The loop was stopped by Ctrl-C.";

  /// In a program, which cannot start over: once a signal handler has raised during a wait. Only
  /// signals after the first call count.
  bool is_due_in_program();
  /// In the interpreter: throws LoopLeft after a SIGINT, so that Python can handle that.
  void look(bool may_be_endless);

 private:
  bool is_due(int64_t signals);

  int64_t signals_seen_ = 0;
  int64_t deadline_ = 0;  // 0 before the first call
};

/// A loop writes to no operand, so nothing has happened, and it can be run again.
struct LoopLeft : c10::Error {
  explicit LoopLeft(bool may_be_endless)
      : c10::Error(LoopWatch::message), may_be_endless(may_be_endless) {}

  bool may_be_endless;
};

/// Tells the loops in programs that a signal handler has raised.
void note_interruption();

/// A new LoopWatch as a value of a program.
hlo::Value emit_loop_watch();
/// If the loop is `going_on`, asks whether it is due, which `checks` gets to report. Returns the
/// watch.
hlo::Value emit_look(hlo::Value watch, hlo::Value going_on, std::vector<lower::Check>& checks);

/// Runs `work`, which must not leave a device's lock held. If it fails because Ctrl-C has stopped a
/// loop, what Python's handler raises takes the place of that error.
template <class Work>
auto heeding_ctrl_c(Work work) {
  try {
    return work();
  } catch (const c10::Error&) {
    compile::embedder().check_interrupt();
    throw;
  }
}

}  // namespace lazuli::run
