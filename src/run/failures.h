#pragma once

#include <map>

#include "trace/unwind.h"

namespace lazuli::run {

/// The failures that one device has found, and has yet to raise. Each is its own thread's to hear.
class Failures {
 public:
  bool empty() const { return unheard_.empty(); }
  bool has_one_for(trace::ThreadId thread) const { return unheard_.contains(thread); }

  void add(const trace::Unwinding& unwinding);
  /// An error that has cost nothing.
  void add(trace::ThreadId thread, const std::exception_ptr& error);

  /// Raises the calling thread's failure, if it has one.
  void raise_own();
  /// Raises the error of a failed cell, which may be another thread's.
  [[noreturn]] void raise(const std::exception_ptr& error);
  /// Raises one that nobody has heard of, whichever thread it is for.
  void raise_any();

  /// Whether the calling thread's latest failure has undone what it recorded at `time`.
  static bool has_undone(uint64_t time);

 private:
  struct Failure {
    std::exception_ptr error;
    uint64_t time = 0;
    bool has_undone_writes = false;
    bool was_heard_elsewhere = false;
  };

  std::map<trace::ThreadId, Failure> unheard_;
};

}  // namespace lazuli::run
