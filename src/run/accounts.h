// Where the time goes, kept while a report is being made. It changes no decision of the runtime.
#pragma once

#include <atomic>
#include <span>

#include "base/metrics.h"
#include "run/cause.h"
#include "trace/node.h"

namespace lazuli::run::accounts {

/// What the program's threads are held up by. At each moment, the last that applies to one counts.
enum class Activity : uint8_t { python, copying, compiled, first_tier, compiling };
inline constexpr size_t activity_count = 5;
using Seconds = std::array<double, activity_count>;

/// How an op was run, and how its time is known.
enum class Way : uint8_t { own_kernel, pytorchs_kernel, in_program, estimated_in_program };

/// The calls with one signature, at one line.
struct Calls {
  std::string op, description, location;
  Way way{};
  int64_t count = 0, bytes = 0, multiply_adds = 0;  // the last two for each
  double seconds = 0;
};

/// A line at which the program has cut the graph.
struct Stop {
  Cause cause{};
  std::string op, location;
  int64_t count = 0;
  double seconds = 0;
  std::vector<double> ends;  // of the first many
};

/// Times count from the start.
struct Figures {
  double seconds = 0, first_op = 0;
  int64_t ops = 0;
  double slice_seconds = 1e-3;
  std::vector<Seconds> slices;
  std::vector<Calls> calls;
  std::vector<Stop> stops;
  std::array<int64_t, standing_count> graphs{};
};

inline std::atomic<bool> are_kept = false;

/// Throws if they are kept already.
void start();
Figures finish();

/// Counts its lifetime for an activity.
class Doing {
 public:
  explicit Doing(Activity activity) : activity_(activity), round_(are_kept ? enter(activity) : 0) {}
  ~Doing() {
    if (round_ != 0) leave(activity_, round_);
  }
  Doing(const Doing&) = delete;
  Doing& operator=(const Doing&) = delete;

 private:
  static int64_t enter(Activity activity);
  static void leave(Activity activity, int64_t round);

  Activity activity_;
  int64_t round_;
};

/// Counts its lifetime for the user's line. No device's lock may be held as it is made.
class Stopping {
 public:
  explicit Stopping(Cause cause, std::string_view op = {});
  ~Stopping();
  Stopping(const Stopping&) = delete;
  Stopping& operator=(const Stopping&) = delete;

 private:
  Cause cause_;
  std::string_view op_;
  const std::string* location_ = nullptr;
  std::optional<Clock::time_point> start_;
};

struct Site {
  trace::SignaturePtr signature;
  const std::string* location = nullptr;
};

// These are for when they are kept.

void add_recorded_op();
void add_graph(Standing standing);
/// For ops that ran together. Each gets a share by its size.
void add_ops(std::span<const Site> sites, Way way, Clock::duration time);
/// The kernels that it has called were timed. The rest of its time is shared out likewise.
void add_program(std::span<const Site> sites, Clock::time_point start, Clock::time_point end);

}  // namespace lazuli::run::accounts
