// How many of the CPU plugin's threads work. Its pool has a fixed size, so the others are given a
// task that sleeps until they are wanted again.
#pragma once

#include "pjrt/client.h"

namespace lazuli::pjrt {

/// For the programs that are launched from now on. The client has to have our FFI functions.
void limit_working_threads(const Client& client, int64_t count);
int64_t most_working_threads();

}  // namespace lazuli::pjrt
