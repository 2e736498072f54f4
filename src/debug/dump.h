// A graph as text for people.
#pragma once

#include "trace/tape.h"

namespace lazuli::debug {

/// One node a line, in the format of PyTorch/XLA's IR dumps.
std::string ir_text(const trace::Graph& graph);
/// For Graphviz.
std::string dot_text(const trace::Graph& graph);

}  // namespace lazuli::debug
