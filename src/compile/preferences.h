// What the user has asked of the programs that are looked up from now on.
#pragma once

#include "compile/target.h"

namespace lazuli::compile {

/// The device's target, with the calling thread's preferences.
Target current_target();

Precision preferred_precision();
void prefer_precision(Precision precision);
/// Overrides XLA's flags.
void set_compile_flags(pjrt::Options flags);
/// The calling thread's own flags, which override those.
void set_thread_flags(pjrt::Options flags);

}  // namespace lazuli::compile
