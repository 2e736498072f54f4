#pragma once

#include "device/call.h"

namespace lazuli::device {

/// On the CPU, a step that fails makes no gradients. Here it may leave unreadable ones, and if the
/// exception skips `zero_grad`, each later step would fail on adding to them. So if the call is
/// autograd's adding to such a gradient, that starts again from zeros. Needs the device's lock.
void restart_lost_gradient(const trace::Op& op, const Call& call);

}  // namespace lazuli::device
