#pragma once

#include "pjrt/client.h"

namespace lazuli::pjrt {

/// The plugin's name for the device's model, such as "cpu".
std::string device_kind(const Client& client, PJRT_Device* device);
/// One of its attributes that are text, such as a GPU's "compute_capability"; or nothing.
std::string device_attribute(const Client& client, PJRT_Device* device, std::string_view name);

}  // namespace lazuli::pjrt
