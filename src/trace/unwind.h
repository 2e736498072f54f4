#pragma once

#include <unordered_map>
#include <unordered_set>

#include "trace/tape.h"

namespace lazuli::trace {

/// Undoes what was recorded after an op that turned out to fail. On the CPU the exception would
/// have stopped the program there, so storages that existed by then keep the value they had, and
/// whatever follows from the op, or from a write that is undone, becomes unreadable.
class Unwinding {
 public:
  Unwinding(const Node& failed, const std::exception_ptr& error);

  /// Another node of the same program that failed.
  void add(const Node& failed, const std::exception_ptr& error);

  /// The thread that recorded the first failed op, and is to hear of it.
  ThreadId thread() const { return thread_; }
  const std::exception_ptr& error() const { return first_error_; }
  uint64_t time() const { return time_; }
  bool has_undone_writes() const { return !undone_.empty(); }

  /// For the nodes of a program that has run, and has held back those writes itself.
  void sweep_computed(const Nodes& nodes);
  /// Removes the nodes that must not run.
  void sweep(Tape& tape);

 private:
  std::exception_ptr error_of(const Node& node) const;
  bool existed(const Cell& cell) const { return cell.born < time_; }
  /// Returns whether the node is done with.
  bool settle_pending(const Node& node);
  void undo_write(const Node& node, size_t write);

  uint64_t time_;
  ThreadId thread_;
  std::exception_ptr first_error_;
  std::unordered_map<const Node*, std::exception_ptr> errors_;
  std::unordered_set<const Cell*> undone_;
  Nodes staying_;  // on the tape, during a sweep
};

}  // namespace lazuli::trace
