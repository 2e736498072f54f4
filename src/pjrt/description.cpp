#include "pjrt/description.h"

#include "pjrt/plugin.h"

namespace lazuli::pjrt {

std::string device_kind(const Client& client, PJRT_Device* device) {
  PJRT_DeviceDescription* description =
      PJRT_CALL(client.plugin(), PJRT_Device_GetDescription, .device = device).device_description;
  const auto kind =
      PJRT_CALL(client.plugin(), PJRT_DeviceDescription_Kind, .device_description = description);
  return {kind.device_kind, kind.device_kind_size};
}

}  // namespace lazuli::pjrt
