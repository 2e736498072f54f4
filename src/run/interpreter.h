#pragma once

#include "trace/node.h"

namespace lazuli::run {

/// Runs one node with PyTorch's CPU kernel and makes its results ready. Writes happen in place when
/// nothing else holds the old value. If it throws, the results are still pending.
/// Call it under PlainDispatch, with no program in flight.
void interpret(trace::Node& node);

/// Keeps PyTorch's kernels on the calling thread. OpenMP's other threads spin for milliseconds
/// after their work, on the cores that a program is about to need.
class OneThread {
 public:
  /// Whether the nodes would gain little from more.
  static bool suffices_for(const trace::Nodes& nodes);

  OneThread();
  ~OneThread();
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;

 private:
  int usual_count_;
};

}  // namespace lazuli::run
