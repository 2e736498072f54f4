#include "trace/shards.h"

namespace lazuli::trace {

hlo::ShardingPtr sharding_of(const Cell& cell) {
  return cell.shards ? cell.shards->sharding : cell.layout->sharding;
}

hlo::ShardingPtr split_of(const Cell& cell) {
  hlo::ShardingPtr sharding = sharding_of(cell);
  return sharding && sharding->is_split() ? sharding : nullptr;
}

LayoutPtr keeping_split(LayoutPtr layout, const Cell& old) {
  hlo::ShardingPtr sharding = split_of(old);
  if (layout->sharding || !sharding || layout->stored_type() != old.layout->stored_type())
    return layout;
  return sharded_layout(*layout, std::move(sharding));
}

}  // namespace lazuli::trace
