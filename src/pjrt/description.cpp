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

std::string device_attribute(const Client& client, PJRT_Device* device, std::string_view name) {
  PJRT_DeviceDescription* description =
      PJRT_CALL(client.plugin(), PJRT_Device_GetDescription, .device = device).device_description;
  const auto all = PJRT_CALL(client.plugin(), PJRT_DeviceDescription_Attributes,
                             .device_description = description);
  for (const PJRT_NamedValue& each : std::span(all.attributes, all.num_attributes)) {
    if (each.type == PJRT_NamedValue_kString && name == std::string_view(each.name, each.name_size))
      return {each.string_value, each.value_size};
  }
  return {};
}

}  // namespace lazuli::pjrt
