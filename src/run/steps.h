#pragma once

#include <optional>

#include "base/machine.h"
#include "run/cause.h"
#include "trace/tape.h"

namespace lazuli::run {

/// Decides where to cut a program that does not say so itself: where its stream of ops repeats, and
/// at the latest when too much is pending.
class StepFinder {
 public:
  static constexpr size_t most_pending_nodes = 1 << 17;

  /// Asked before each node is recorded.
  std::optional<Cause> cut_due(const trace::Tape& tape);

  void recorded(const trace::Node& node);
  /// Pending nodes may keep these bytes alive after the program has let go of them.
  void uploaded(int64_t bytes) { pending_bytes_ += bytes; }
  void was_cut(Cause cause);

 private:
  void look_for_period(const trace::Nodes& nodes);

  static constexpr size_t first_look = 2048;
  static constexpr size_t first_look_when_marked = 8192;

  std::vector<uint64_t> step_;  // the signatures of one step, while the program keeps to them
  size_t cursor_ = 0;
  bool at_boundary_ = false;
  bool marks_steps_ = false;
  size_t next_look_ = first_look;
  size_t folded_ops_ = 0;  // recorded since the last cut, beyond one for each node
  int64_t pending_bytes_ = 0;
  int64_t most_pending_bytes_ = std::min(int64_t{1} << 30, usable_memory() / 8);
};

}  // namespace lazuli::run
