#pragma once

#include <c10/core/SymIntArrayRef.h>

#include "device/bounded/count.h"

namespace lazuli::device::bounded {

/// A plain integer if the size is fixed.
c10::SymInt symbolic(const Dim& size);
std::vector<c10::SymInt> symbolic(const Shape& shape);

/// These two give the `current` sizes.
Dim dim_of(const c10::SymInt& size);
Shape shape_of(c10::SymIntArrayRef sizes);

/// False for the symbols of others, such as those of `torch.compile`.
bool is_ours(const c10::SymNodeImpl& node);

}  // namespace lazuli::device::bounded
