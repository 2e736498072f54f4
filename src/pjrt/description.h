#pragma once

#include "pjrt/client.h"

namespace lazuli::pjrt {

/// The plugin's name for the device's model, such as "cpu".
std::string device_kind(const Client& client, PJRT_Device* device);

}  // namespace lazuli::pjrt
