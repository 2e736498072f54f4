#pragma once

#include <torch/version.h>

namespace lazuli::device::compat {

/// Before 2.14, the CPU's fused attention took a mask together with `is_causal`.
inline constexpr bool takes_mask_with_causal = TORCH_VERSION_MINOR < 14;

}  // namespace lazuli::device::compat
