// XLA_VERIFY: holds each op of a compiled graph against PyTorch's CPU kernel.
#pragma once

#include "trace/tape.h"

namespace lazuli::debug {

/// A copy of a graph and of its inputs' data, which shares nothing with the device's tape.
class Verification {
 public:
  static bool wanted();

  /// Needs the device's lock, and no program in flight.
  explicit Verification(const trace::Graph& graph);

  /// Runs the copy as one program that keeps every value. Each CPU kernel then gets the operands
  /// that its op had there, so that rounding does not add up. Throws at the first op that differs.
  void run(int device);

 private:
  std::vector<trace::Node> nodes_;
};

}  // namespace lazuli::debug
