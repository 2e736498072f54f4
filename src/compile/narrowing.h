// XLA_USE_BF16 and its kin: between programs, floats rest on the device in a narrower type than
// their tensors say. Programs widen them as they read them.
#pragma once

#include "trace/layout.h"

namespace lazuli::compile {

/// Settled when the first tensor needs it, since frameworks set the variables after the import.
bool narrows_floats();
/// Whether the variables now ask for something else than was settled.
bool narrowing_is_outdated();

/// The array that holds a storage on the device.
hlo::Type resting_type(const trace::Layout& layout);

}  // namespace lazuli::compile
