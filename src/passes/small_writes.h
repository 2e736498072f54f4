#pragma once

#include "hlo/builder.h"

namespace lazuli::passes {

/// Whether `update` is a small part of a large array that lies in memory.
bool is_small_write(hlo::Value array, hlo::Value update);

/// A scatter that is held back after a failure would be a choice between two whole arrays. This
/// moves the choice to its indices.
void keep_writes_small(hlo::Builder& program);

}  // namespace lazuli::passes
