// A graph as text for people.
#pragma once

#include "trace/tape.h"

namespace lazuli::trace {

/// One node a line, in the format of PyTorch/XLA's IR dumps.
std::string ir_text(const Graph& graph);
/// For Graphviz.
std::string dot_text(const Graph& graph);

/// Such as "aten::mm(f32[4,8], f32[8,2])", with the constants after the operands.
std::string describe(const Signature& signature);

}  // namespace lazuli::trace
