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
  /// Gives the results their memory.
  void store();
  /// That, and makes them ready.
  void commit();

 private:
  void run();

  trace::Node& node_;
  bool follows_recipe_;
  c10::SmallVector<c10::Storage, 4> storages_;  // of the inputs
  c10::SmallVector<c10::Storage, 3> results_;   // the new tensors
};

void interpret(trace::Node& node,
               Interpretation::Kernels kernels = Interpretation::Kernels::fastest);

}  // namespace lazuli::run
