// A ready cell's data on the host or on the device. On the CPU plugin these are one memory.
#pragma once

#include "trace/node.h"

namespace lazuli::run {

/// The program that writes the cell has to have finished.
c10::Storage on_host(trace::Cell& cell);
const pjrt::Buffer& on_device(trace::Cell& cell, PJRT_Device* device);

/// Enters a cell that has just got its memory in the ledger.
void charge(trace::Cell& cell, Ledger& ledger);
/// The same for the results of a node that was interpreted, which may have written in place.
void charge(const trace::Node& node, Ledger& ledger);

}  // namespace lazuli::run
