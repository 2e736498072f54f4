#pragma once

#include <c10/util/Exception.h>

namespace lazuli::device {

/// While it lives, the dispatcher does not warn that one kernel is put in front of another.
class QuietOverrides {
  struct Unheard final : c10::WarningHandler {
    void process(const c10::Warning&) override {}
  };

  mutable Unheard unheard_;
  c10::WarningUtils::WarningHandlerGuard guard_{&unheard_};
};

}  // namespace lazuli::device
