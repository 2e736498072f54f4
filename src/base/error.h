// The exceptions of the folders that do not see PyTorch.
#pragma once

#include <stdexcept>
#include <string_view>

#include "base/text.h"

namespace lazuli {

/// Reaches Python as RuntimeError.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A lowering does not take this call: its arguments are faulty, or of a kind it leaves out.
/// Users never see it. PyTorch's CPU kernel gets the call instead, and raises if it is faulty.
struct Declined : Error {
  using Error::Error;
};

[[noreturn]] void decline(std::string_view unmet);

/// Declines the call unless `condition` holds. `what` states the condition, for the log.
inline void require(bool condition, std::string_view what) {
  if (!condition) decline(what);
}

/// Reports a broken invariant of ours.
[[noreturn]] void bug(std::string_view what);

}  // namespace lazuli
