#pragma once

#include "compile/target.h"

namespace lazuli::compile {

/// Where a program has optimization barriers, which two of XLA's CPU passes mishandle.
enum class Barriers : uint8_t { none, outside_regions, anywhere };

Barriers barriers_in(const hlo::Region& main);

/// The target's flags for XLA, and ours where it has none.
pjrt::Options flags_for(const Target& target, Barriers barriers);

}  // namespace lazuli::compile
