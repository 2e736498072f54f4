// Dividing a graph where it repeats, so that thirty equal layers are one program.
#pragma once

#include "trace/tape.h"

namespace lazuli::run {

/// A run of a graph's nodes.
struct Region {
  size_t length = 0;
  bool is_repeat = false;  // of an earlier one
  /// Its ops have so many operands that a program would take long to compile and gain nothing.
  bool is_wide = false;
};

/// Empty if the graph is best left whole.
std::vector<Region> find_regions(const trace::Graph& graph);

}  // namespace lazuli::run
