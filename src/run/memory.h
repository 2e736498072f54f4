// A ready cell's data on the host or on the device. On the CPU plugin these are one memory.
#pragma once

#include "trace/cell.h"

namespace lazuli::run {

/// The program that writes the cell has to have finished.
c10::Storage on_host(trace::Cell& cell);
const pjrt::Buffer& on_device(trace::Cell& cell, PJRT_Device* device);

}  // namespace lazuli::run
