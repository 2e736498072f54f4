#pragma once

#include <deque>

#include <unordered_set>
#include "run/watcher.h"

namespace lazuli::debug {

using run::Occasion;
using run::Plan;

/// Tells the user what one device compiles and runs, and why: the debug files, the log, the
/// explanations of PT_XLA_DEBUG_LEVEL, and the one warning that needs no setting.
class Observer final : public run::Watcher {
 public:
  bool wants_frames() const override;
  bool verifies() const override;
  std::function<void()> verification(const trace::Graph& graph, int device) override;

  void compiling(const trace::Graph& graph, const Plan& plan, const Occasion& occasion) override;
  void compiled(Clock::duration waited) override;
  void running(const trace::Graph& graph, const Plan& plan, const Occasion& occasion) override;
  void read_took(Clock::duration time, int64_t op_count) override;

  /// A warning, once, if recompiling or small reads have taken most of the run.
  std::optional<std::string> take_warning() override {
    return std::exchange(warning_, std::nullopt);
  }

 private:
  struct Step {
    trace::SignaturePtr signature;
    const std::string* location;
  };
  struct Compiled {
    Hash key, identity;
    std::vector<Step> steps;
    size_t outputs = 0;
    std::unordered_set<uint64_t> storages;  // of its inputs, by their times of birth
  };

  std::vector<std::string> compare(const Compiled& now) const;
  void blame(Clock::duration& account, Clock::duration time, std::string_view activity);

  static constexpr size_t remembered = 32;

  std::deque<Compiled> compiled_;                // only when explaining
  Lru<int> outlines_{1024}, interpreted_{1024};  // counts, by outline
  bool recompiling_ = false;
  Clock::time_point start_ = Clock::now();
  Clock::duration recompile_time_{}, read_time_{};
  bool warned_ = false;
  std::optional<std::string> warning_;
};

}  // namespace lazuli::debug
