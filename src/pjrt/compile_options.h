#pragma once

#include "pjrt/client.h"

namespace lazuli::pjrt {

/// A serialised CompileOptionsProto for a program that runs on any one device.
std::string compile_options(const Options& flags);

}  // namespace lazuli::pjrt
