#pragma once

#include "device/call.h"

namespace lazuli::device {

/// Records a `_foreach_*` op as one node, unless only PyTorch's loop over the items gives its
/// meaning: for lists that share memory or mix devices, and for items that may fail.
void record_foreach(const trace::Op& op, torch::jit::Stack& stack);

}  // namespace lazuli::device
