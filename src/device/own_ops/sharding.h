// Tensors under SPMD. A sharding belongs to a storage; here it is seen through a tensor's
// dimensions.
#pragma once

#include <ATen/core/Tensor.h>

#include "hlo/sharding.h"

namespace lazuli::device {

/// From now on the storage, which the tensor has to cover, is split like this. Null leaves it to
/// the compiler.
void mark_sharding(const at::Tensor& tensor, const hlo::ShardingPtr& sharding);

/// Null if that is still open, or if the tensor does not show its storage in the stored shape.
hlo::ShardingPtr sharding_of(const at::Tensor& tensor);

/// Makes a tensor that holds nothing yet split like one of the same sizes, if that one is split.
void inherit_sharding(const at::Tensor& blank, const at::Tensor& model);

/// Computes the tensor. Returns its sharding and a copy of what each device holds, with padding.
std::pair<hlo::Sharding, std::vector<at::Tensor>> read_shards(const at::Tensor& tensor);

}  // namespace lazuli::device
