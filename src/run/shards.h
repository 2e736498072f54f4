// Moving values to and from all devices, under SPMD.
#pragma once

#include <ATen/core/Tensor.h>

#include "trace/shards.h"

namespace lazuli::run {

/// Distributes a ready cell, unless that has been done. If its sharding is open, each device gets
/// all of it.
const trace::Shards& on_all_devices(trace::Cell& cell);
/// One device's shard with its padding, and with the axes in the order of memory.
at::Tensor download_shard(const trace::Cell& cell, int64_t device);
int64_t shard_bytes(const trace::Cell& cell);
c10::Storage assemble(const trace::Cell& cell);

}  // namespace lazuli::run
