#pragma once

#include "device/call.h"

namespace lazuli::device {

/// Makes the recorder the kernel of each op that has a lowering, and the fallback for all others.
void register_recorder();

// For hand-written kernels that end in recording their own op.

/// Null for an op that a user or another library defined.
const trace::Op* built_in_op(const c10::OperatorHandle& handle);
Returns record(const trace::Op& op, std::span<c10::IValue> arguments);

/// The two halves of `record`, for a call that has been looked at.
trace::SignaturePtr signature_of(const Call& call);
/// Whether the call need not run at once.
bool can_wait(const trace::Signature& signature, const Call& call);
Returns record(const trace::Op& op, std::span<c10::IValue> arguments, Call& call);

}  // namespace lazuli::device
