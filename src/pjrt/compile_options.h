#pragma once

#include "pjrt/client.h"

namespace lazuli::pjrt {

/// A serialised CompileOptionsProto for a program that runs on any one device, or that Shardy
/// partitions over the devices with the ids `partitions`.
std::string compile_options(const Options& flags, std::span<const int64_t> partitions = {});

}  // namespace lazuli::pjrt
