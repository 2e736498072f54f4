// Values that lie on all devices, as they do under SPMD.
#pragma once

#include <ATen/core/Tensor.h>

#include "hlo/sharding.h"
#include "trace/cell.h"

namespace lazuli::trace {

struct Shards {
  hlo::ShardingPtr sharding;  // of the axes in the order of memory
  bool is_manual = false;     // not split, yet each device has values of its own
  std::vector<pjrt::BufferPtr> buffers;
};

}  // namespace lazuli::trace

namespace lazuli::run {

/// How the cell is split, or is going to be. Null if that is still open.
hlo::ShardingPtr sharding_of(const trace::Cell& cell);
/// The same, but null too if each device holds all of it.
hlo::ShardingPtr split_of(const trace::Cell& cell);

/// `layout`, split as `old` is if it is to hold an array of the same shape.
trace::LayoutPtr keeping_split(trace::LayoutPtr layout, const trace::Cell& old);

/// Distributes a ready cell, unless that has been done. If its sharding is open, each device gets
/// all of it.
const trace::Shards& on_all_devices(trace::Cell& cell);
/// One device's shard with its padding, and with the axes in the order of memory.
at::Tensor download_shard(const trace::Cell& cell, int64_t device);
int64_t shard_bytes(const trace::Cell& cell);
c10::Storage assemble(const trace::Cell& cell);

}  // namespace lazuli::run
