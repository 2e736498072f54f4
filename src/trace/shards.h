// Values that lie on all devices, as they do under SPMD.
#pragma once

#include "hlo/sharding.h"
#include "trace/cell.h"

namespace lazuli::trace {

struct Shards {
  hlo::ShardingPtr sharding;  // of the axes in the order of memory
  bool is_manual = false;     // not split, yet each device has values of its own
  std::vector<pjrt::BufferPtr> buffers;
};

/// How the cell is split, or is going to be. Null if that is still open.
hlo::ShardingPtr sharding_of(const Cell& cell);
/// The same, but null too if each device holds all of it.
hlo::ShardingPtr split_of(const Cell& cell);

/// `layout`, split as `old` is if it is to hold an array of the same shape.
LayoutPtr keeping_split(LayoutPtr layout, const Cell& old);

}  // namespace lazuli::trace
