#pragma once

#include "compile/target.h"

namespace lazuli::compile {

/// Is told each pass's name, and the program after it. The first name is "lowered".
using AfterPass = std::function<void(std::string_view, hlo::Builder&)>;

/// From what the lowerings have said to the StableHLO that the target gets. Without `after`, it
/// writes each stage to the folder XLA_DUMP_PASSES, if that is set.
void run_passes(hlo::Builder& program, const Target& target, AfterPass after = {});

}  // namespace lazuli::compile
