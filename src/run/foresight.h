// Finding out at an op's own line whether it is going to fail. Indices mostly come from the host,
// or follow from such by a few small ops, which the host can then run too, ahead of the device. The
// graph stays as it is, checks included.
#pragma once

#include "run/backlog.h"

namespace lazuli::run {

/// Returns the CPU kernel's exception if the node is certain to fail. Clears `in_doubt` if it is
/// certain not to. It may wait for the backlog, but never for a program. Needs the device's lock.
std::exception_ptr foresee(trace::Node& node, Backlog& backlog);

/// For a cell that is about to lose its memory on the host: keeps a copy if it may hold indices.
void keep_for_foresight(trace::Cell& cell);

}  // namespace lazuli::run
