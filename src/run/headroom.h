#pragma once

#include "compile/compiler.h"

namespace lazuli::run {

/// A device's plugin takes the buffers that are donated to a program even if that then fails, and
/// the weights are among those. So a launch that may run out of memory first asks for that memory.
class Headroom {
 public:
  /// Returns whether the launch can do without donations. That is wanted for a program's first,
  /// which may fail in more ways. `kept` are the inputs that it does not get anyway.
  /// Throws OutOfMemory if it cannot run at all.
  bool check(const trace::Graph& graph, const compile::Program& program, const hlo::Ints& kept,
             int device);

 private:
  int64_t most_granted_ = 0;  // bytes in use at once
};

}  // namespace lazuli::run
