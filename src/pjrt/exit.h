// XLA cannot abandon a compilation or a program, and the static destructors that `exit` runs would
// pull the ground from under them.
#pragma once

namespace lazuli::pjrt {

/// Marks such work for as long as it lives.
class Busy {
 public:
  Busy();
  ~Busy();
  Busy(const Busy&) = delete;
  Busy& operator=(const Busy&) = delete;
};

/// Makes `exit` skip those destructors if there is such work by then. Exit handlers run newest
/// first, and XLA makes statics all along, so this has to be called as late as can be.
void leave_at_once_if_busy();
/// Makes that handler turn a status of 0 into 1, which Python's own exit handlers cannot.
void fail_at_exit();

}  // namespace lazuli::pjrt
