// The counters and metrics of `torch_xla.debug.metrics`. Each lives as long as the process, so a
// caller looks it up by name once and keeps the reference.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace lazuli {

class Counter {
 public:
  static Counter& named(const std::string& name);
  /// Those that are not 0.
  static std::map<std::string, int64_t> all();
  static void clear_all();

  void add(int64_t amount = 1) { value_.fetch_add(amount, std::memory_order_relaxed); }

 private:
  std::atomic<int64_t> value_ = 0;
};

using Clock = std::chrono::steady_clock;

class Metric {
 public:
  struct Sample {
    Clock::time_point time;
    double value = 0;
  };
  struct Data {
    int64_t total_samples = 0;
    double accumulator = 0;
    std::vector<Sample> recent;
  };

  static Metric& named(const std::string& name);
  /// Those that have samples.
  static std::map<std::string, Data> all();
  static void clear_all();

  void add(double value, Clock::time_point time = Clock::now());
  /// Adds the duration, in nanoseconds.
  void add_span(Clock::time_point start, Clock::time_point end = Clock::now());

 private:
  static constexpr int64_t kept_samples = 1024;

  std::mutex mutex_;
  Data data_;
};

}  // namespace lazuli
