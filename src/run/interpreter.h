#pragma once

#include "trace/node.h"

namespace lazuli::run {

/// Runs one node with PyTorch's CPU kernel and makes its results ready. Writes happen in place when
/// nothing else holds the old value. If it throws, the results are still pending.
/// Call it under PlainDispatch, with no program in flight.
void interpret(trace::Node& node);

}  // namespace lazuli::run
