// What a compilation costs and gains. The figures are microseconds on a typical core, worked out
// from the graph alone: only their ratios matter, and no clock has a say.
#pragma once

#include "run/cause.h"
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

/// On an accelerator: how often a graph is better run by the host's kernels than compiled. That is
/// only for short ones, such as those that set a model up or decide an `if`.
int64_t runs_on_host(const trace::Graph& graph, Cause cause);

}  // namespace lazuli::run
