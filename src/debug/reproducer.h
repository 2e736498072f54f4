// One call as a Python program, for a bug report.
#pragma once

#include "trace/node.h"

namespace lazuli::debug {

/// A sentence, and a program that prints the node's results on both devices. The node's inputs have
/// to be ready. Large ones go into files in a new temporary folder.
std::string reproducer(const trace::Node& node);

/// As Python reads it back.
std::string python_number(const Literal& number);

}  // namespace lazuli::debug
