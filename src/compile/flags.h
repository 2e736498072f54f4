#pragma once

#include "pjrt/client.h"

namespace lazuli::run {

/// The user's flags for XLA, and ours for compiling `text` where the user has given none.
pjrt::Options with_defaults(pjrt::Options flags, std::string_view text);

}  // namespace lazuli::run
