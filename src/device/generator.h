#pragma once

#include <ATen/core/Generator.h>

namespace lazuli::device {

/// The whole state of an `xla` generator is one integer that fits int64.
at::Generator make_generator(c10::DeviceIndex index);
const at::Generator& default_generator(c10::DeviceIndex index);

/// Advances the generator (by default the device's) and returns the key for one random op.
/// A CPU generator is accepted too, as it is on the CPU.
int64_t next_random_key(const std::optional<at::Generator>& generator, c10::Device device);

/// Seeds the default generator of every device, without starting the client.
void seed_all_devices(uint64_t seed);

}  // namespace lazuli::device
