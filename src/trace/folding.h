// A captured function is recorded as a few folded nodes, each of which stands for many calls. Once
// their program is compiled, nothing looks inside them again.
#pragma once

#include "trace/function.h"

namespace lazuli::trace {

/// The same function, with each run of steps that cannot fail as one step. The others stay as they
/// are, with the integer arithmetic before them, so that their errors are found as usual.
Function fold(const Function& function);

/// Which storage of its function a folded node's `i`th result is the last value of.
int32_t storage_behind(const Node& node, size_t i);

/// The nodes as they would have been without folding.
Nodes unfold(Nodes nodes);

}  // namespace lazuli::trace
