#pragma once

#include <optional>
#include "base/lru.h"
#include "trace/node.h"

namespace lazuli::run {

/// Decides whether the first tier starts on a *stretch*, the nodes between two cuts, while that is
/// still being recorded. The planner never sees such a stretch, so this happens only if the last
/// ones that opened with the same ops were not compiled, and are not about to be.
class HeadStart {
 public:
  /// Whether there is enough of both recording and running for them to overlap.
  static bool could_pay(int64_t nodes, int64_t bytes_moved);

  void recorded(const trace::Node& node);
  bool is_on() const { return is_on_; }
  /// Some of the stretch leaves the tape.
  void take() { was_on_ = true; }
  bool was_taken() const { return was_on_; }
  /// For the rest of this stretch.
  void stop() { is_on_ = false; }

  /// How often the planner has missed this stretch since it last saw it.
  int64_t missed();
  /// For each graph of the stretch: how many more times it is sure to be interpreted.
  void planned(int64_t interpreted_runs);
  void compiled() { is_compiled_ = true; }
  void was_cut();

 private:
  /// Of the stretches with one opening.
  struct Habit {
    bool starts_early = false;
    bool was_compiled = false;
    int64_t sightings = 0;
    int64_t longest = 0;  // in nodes
  };

  /// Of the stretches with the same heavy calls.
  struct Record {
    int64_t planned = 0, missed = 0, total = 0;
    int64_t may_miss = 1;
  };

  void learn();

  static constexpr int64_t opening_length = 16;

  Lru<Habit> habits_{256};
  Lru<Record> records_{4096};
  trace::ThreadId thread_ = trace::ThreadId::none;
  int64_t stretches_alone_ = 0;  // since another thread recorded

  Hash opening_, heavy_calls_;
  int64_t nodes_ = 0, bytes_moved_ = 0, most_nodes_ = 0;
  std::optional<int64_t> interpreted_runs_;
  bool is_on_ = false, was_on_ = false, is_compiled_ = false;
};

}  // namespace lazuli::run
