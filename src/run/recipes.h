// Giving a signature its recipe, and following that.
#pragma once

#include "trace/apply.h"
#include "trace/node.h"

namespace lazuli::run {

/// For `FirstCall::on_lowered`. It also counts the signature's multiply-adds.
void add_recipe(trace::Signature& signature, const hlo::Values& operands,
                const trace::Applied& applied);

/// Writes into `storages` where the op does, and appends the memory of each new result.
void follow_recipe(const trace::Node& node, c10::ArrayRef<c10::Storage> storages,
                   c10::SmallVectorImpl<c10::Storage>& results);

}  // namespace lazuli::run
