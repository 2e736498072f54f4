#pragma once

#include "trace/node.h"

namespace lazuli::run {

class Chain;

/// Running one node, in three steps. Writes happen in place when nothing else holds the old value.
/// If a step throws, the results are still pending. Use it under PlainDispatch, and only when no
/// program in flight has to do with the node.
class Interpretation {
 public:
  enum class Kernels : uint8_t { fastest, pytorchs };

  explicit Interpretation(trace::Node& node, Kernels kernels = Kernels::fastest);
  /// Touches no cell, and so needs no lock.
  void compute();
  /// In place of that, for a node that the chain takes.
  void leave_to(Chain& chain);
  /// Makes the results ready.
  void commit();

 private:
  trace::Node& node_;
  bool follows_recipe_;
  c10::SmallVector<c10::Storage, 4> storages_;  // of the inputs
  c10::SmallVector<c10::Storage, 3> results_;   // the new tensors
};

void interpret(trace::Node& node,
               Interpretation::Kernels kernels = Interpretation::Kernels::fastest);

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
