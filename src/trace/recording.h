// Making the node for one call on some storages.
#pragma once

#include "trace/node.h"

namespace lazuli::trace {

/// The cell that keeps the call from being recorded, if there is one.
const Cell* failed_input(const Signature& signature, c10::ArrayRef<Slot*> slots);

/// Gives the storages that are written their new cells. The caller adds offsets and numbers.
std::unique_ptr<Node> make_node(SignaturePtr signature, c10::ArrayRef<Slot*> slots);
/// Gives them their values back, for a node that is not going to be recorded after all.
void withdraw(const Node& node, c10::ArrayRef<Slot*> slots, const std::exception_ptr& error);

}  // namespace lazuli::trace
