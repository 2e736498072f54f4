#pragma once

#include "base/metrics.h"
#include "compile/compiler.h"
#include "run/accounts.h"
#include "run/headroom.h"
#include "trace/unwind.h"

namespace lazuli::run {

using compile::CheckSite;
using compile::Program;

/// A program in flight. It keeps its nodes, and through them its inputs, until it has succeeded.
class Launch {
 public:
  /// Starts the program, takes the graph off the tape and makes its outputs ready. If it throws,
  /// none of that has happened.
  Launch(trace::Tape& tape, const trace::Graph& graph, std::shared_ptr<const Program> program,
         int device, const hlo::Ints& counts, Headroom& headroom);

  /// Ready when the program has ended, with the time of that or XLA's error.
  const std::shared_future<Clock::time_point>& ended() const { return ended_; }

  trace::ThreadId thread() const { return thread_; }
  /// The thread that recorded the ops in doubt, if there are any.
  trace::ThreadId doubter() const { return doubter_; }
  /// The memory that it has to be given.
  int64_t new_bytes() const { return new_bytes_; }

  /// Whether only a fault of the device itself could still make it fail.
  bool is_sure() const { return is_sure_; }
  /// For one that is: gives up the means to undo it, so that the next can take over its results.
  void let_go();

  // The rest is for after it has ended.

  /// Throws XLA's error, if any. Returns what follows from the checks that failed, if any did.
  std::optional<trace::Unwinding> conclude();
  /// After an error of XLA: the nodes, as they were before the launch.
  trace::Nodes retract();

 private:
  std::exception_ptr error_at(const CheckSite& site, const hlo::Ints& report) const;

  std::shared_ptr<const Program> program_;
  trace::Nodes nodes_;
  std::vector<accounts::Site> sites_;  // while accounts are kept
  std::vector<trace::Cell*> outputs_;
  pjrt::BufferPtr report_;
  trace::ThreadId thread_;
  trace::ThreadId doubter_ = trace::ThreadId::none;
  int64_t new_bytes_ = 0;
  bool is_sure_ = false;
  Clock::time_point start_ = Clock::now();
  std::shared_future<Clock::time_point> ended_;
};

}  // namespace lazuli::run
