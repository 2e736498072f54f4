#pragma once

#include <string>

namespace lazuli::pjrt {

/// XLA's CPU runtime has the processor flush subnormal numbers to zero, on every thread that runs
/// a program or one of our kernels, and has no option against it. But each time, it goes on to set
/// the rounding mode through the C library, which is where this switches flushing off again.
/// Call it before a client starts its threads. It throws if the plugin is built otherwise.
void keep_subnormals(const std::string& library_path);

}  // namespace lazuli::pjrt
