#pragma once

#include <deque>

#include "base/metrics.h"
#include "run/cause.h"
#include "run/planner.h"

namespace lazuli::run {

/// One cut, as the user's program sees it.
struct Occasion {
  Cause cause{};
  std::string_view op;              // that has to run at once
  std::vector<std::string> frames;  // if anything is going to show them
};

/// Tells the user what one device compiles and runs, and why: the debug files, the log, the
/// explanations of PT_XLA_DEBUG_LEVEL, and the one warning that needs no setting.
class Observer {
 public:
  static bool wants_frames();

  void compiling(const trace::Graph& graph, const Plan& plan, const Occasion& occasion);
  void compiled(Clock::duration waited);
  void running(const trace::Graph& graph, const Plan& plan, const Occasion& occasion);
  /// The time that a read spent on a cut of `node_count` nodes.
  void read_took(Clock::duration time, size_t node_count);

  /// A warning, once, if recompiling or small reads have taken most of the run.
  std::optional<std::string> take_warning() { return std::exchange(warning_, std::nullopt); }

 private:
  struct Step {
    trace::SignaturePtr signature;
    const std::string* location;
  };
  struct Compiled {
    Hash key, identity;
    std::vector<Step> steps;
    size_t outputs = 0;
  };

  std::vector<std::string> compare(const Compiled& now) const;
  void blame(Clock::duration& account, Clock::duration time, std::string_view activity);

  static constexpr size_t remembered = 32;

  std::deque<Compiled> compiled_;  // only when explaining
  Lru<int> outlines_{1024};
  bool recompiling_ = false;
  Clock::time_point start_ = Clock::now();
  Clock::duration recompile_time_{}, read_time_{};
  bool warned_ = false;
  std::optional<std::string> warning_;
};

}  // namespace lazuli::run
