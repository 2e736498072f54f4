// What a compilation costs and gains. The figures are microseconds on a typical core, worked out
// from the graph alone: only their ratios matter, and no clock has a say.
#pragma once

#include "run/regions.h"

namespace lazuli::run {

struct Estimate {
  double step = 0;  // recording the graph and interpreting it
  double gain = 0;  // each time that it runs compiled instead
  double compilation = 0;
  bool is_within_limits = true;  // of a compilation's time and memory
};

/// `overlaps` if the caller goes on recording while a program runs.
Estimate estimate(const trace::Graph& graph, const std::vector<Region>& regions, bool overlaps);

}  // namespace lazuli::run
