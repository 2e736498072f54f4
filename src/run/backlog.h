#pragma once

#include <atomic>
#include <deque>
#include <mutex>

#include "trace/node.h"

namespace lazuli::run {

/// Nodes that the first tier runs beside the thread that records them, in their order.
///
/// As with a program in flight, their results count as ready, and whoever wants their memory has to
/// wait first. Running them takes no device lock: it touches only the memory and the charge of
/// cells. How far it has come never shows, so the clock has no say in any result.
class Backlog {
 public:
  explicit Backlog(Ledger& ledger) : ledger_(ledger) {}

  /// Whether it ends by itself, and its form is known as it is recorded.
  static bool takes(const trace::Signature& signature);

  // These need the device's lock.

  /// No input of the nodes is pending, but for each other's results.
  void add(trace::Nodes nodes);
  /// Whether anything has been added since `conclude`.
  bool is_open() const { return concluded_ < added_; }
  bool has_doubts() const { return has_doubts_; }
  uint64_t last_turn() const { return added_; }
  /// Whether a ready cell has its memory, after waiting for that. It has not if a node has failed.
  bool provides(const trace::Cell& cell);

  struct Failure {
    trace::Nodes nodes;  // the one that failed and all later ones, with pending results again
    std::exception_ptr error;
  };
  /// For when it has reached the last turn.
  std::optional<Failure> conclude();

  // These do not.

  /// Whether that turn has been run, or never will be.
  bool has_reached(uint64_t turn) const { return done_ >= turn || has_failed_; }
  /// Works towards that, for a short while at most.
  void approach(uint64_t turn);

 private:
  struct Turn {
    trace::Nodes nodes;
    int threads = 0;
  };

  /// False if there is none, or another thread is running one.
  bool run_turn();
  void run(trace::Nodes& nodes);

  Ledger& ledger_;
  uint64_t added_ = 0, concluded_ = 0;
  bool has_doubts_ = false;

  std::mutex mutex_;
  std::deque<Turn> turns_;
  std::exception_ptr error_;
  std::atomic<bool> has_errand_ = false;
  std::atomic<bool> is_running_ = false;
  std::atomic<bool> has_failed_ = false;
  std::atomic<uint64_t> done_ = 0;
};

}  // namespace lazuli::run
