#pragma once

namespace lazuli::device::compat {

/// Throws unless PyTorch asks us about the xla device.
void require_own_hooks();

}  // namespace lazuli::device::compat
