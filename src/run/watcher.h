#pragma once

#include <memory>
#include "base/metrics.h"
#include "run/cause.h"
#include "run/planner.h"

namespace lazuli::run {

/// One cut, as the user's program sees it.
struct Occasion {
  Cause cause{};
  std::string_view op;              // that has to run at once
  std::vector<std::string> frames;  // if the watcher wants them
};

/// Is told what one device compiles and runs, under the device's lock. debug/ has the real one.
class Watcher {
 public:
  /// The bindings fill it in.
  static inline std::unique_ptr<Watcher> (*make)() = nullptr;

  virtual ~Watcher() = default;

  virtual bool wants_frames() const = 0;
  virtual bool verifies() const = 0;
  /// If it does: copies the graph, with no program in flight. The result is called after the cut,
  /// without the lock.
  virtual std::function<void()> verification(const trace::Graph& graph, int device) = 0;

  virtual void compiling(const trace::Graph& graph, const Plan& plan, const Occasion& occasion) = 0;
  virtual void compiled(Clock::duration waited) = 0;
  virtual void running(const trace::Graph& graph, const Plan& plan, const Occasion& occasion) = 0;
  /// The time that a read spent on a cut of so many ops.
  virtual void read_took(Clock::duration time, int64_t op_count) = 0;
  virtual std::optional<std::string> take_warning() = 0;
};

}  // namespace lazuli::run
