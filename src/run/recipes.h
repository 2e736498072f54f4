// Giving a signature its recipe, and following that.
#pragma once

#include "cpu/kernels/work.h"
#include "trace/apply.h"
#include "trace/node.h"

namespace lazuli::run {

/// For `FirstCall::on_lowered`. It also counts the signature's multiply-adds.
void add_recipe(trace::Signature& signature, const hlo::Values& operands,
                const trace::Applied& applied);

/// Memory that may have been another tensor's, and so need not be faulted in.
c10::Storage recycled_storage(int64_t bytes);

using Places = c10::SmallVector<std::byte*, 8>;
/// Those of the node's recipe. It appends the memory of each new result to `results`.
Places places_for(const trace::Node& node, std::byte* workspace,
                  c10::ArrayRef<c10::Storage> storages,
                  c10::SmallVectorImpl<c10::Storage>& results);

/// Writes into `storages` where the op does, and appends the memory of each new result.
void follow_recipe(const trace::Node& node, c10::ArrayRef<c10::Storage> storages,
                   c10::SmallVectorImpl<c10::Storage>& results);

}  // namespace lazuli::run
