// A script that was written for one device does not care where its tensors are.
#pragma once

#include <atomic>

#include "device/call.h"

namespace lazuli::device {

/// Whether CPU tensors may meet the device's in one call.
inline std::atomic<bool> mixes_devices = false;

/// Replaces the call's CPU tensors by copies on the device. If it writes to one of them, it is run
/// on the CPU instead, and the results are returned.
std::optional<Returns> bring_together(const trace::Op& op, std::span<c10::IValue> arguments);

/// From now on, random ops draw from the CPU's generator, and so give the CPU's numbers.
void draw_on_host();

}  // namespace lazuli::device
