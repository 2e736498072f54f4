// Sharing a kernel's work between threads, and the memory that each thread works in.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

namespace lazuli::kernels {

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t unit) { return divide_up(a, unit) * unit; }

/// Takes the last digit off `number`, in the given base.
constexpr int64_t take_digit(int64_t& number, int64_t base) {
  const int64_t digit = number % base;
  number /= base;
  return digit;
}

struct Range {
  int64_t start = 0, size = 0;
  int64_t end() const { return start + size; }
};

/// `length` elements, cut into nearly equal parts at multiples of `unit`. No part is empty.
class Split {
 public:
  Split(int64_t length, int64_t parts, int64_t unit = 1)
      : length_(length),
        unit_(unit),
        units_(divide_up(length, unit)),
        parts_(std::max<int64_t>(std::min(parts, units_), 1)) {}
  /// Into parts of about `most` elements at most.
  static Split at_most(int64_t length, int64_t most, int64_t unit = 1) {
    return {length, divide_up(length, std::max(most / unit, int64_t{1}) * unit), unit};
  }

  int64_t count() const { return parts_; }
  int64_t longest() const { return std::min(divide_up(units_, parts_) * unit_, length_); }
  bool can_refine() const { return parts_ < units_; }
  Split refined() const { return {length_, 2 * parts_, unit_}; }
  Range operator[](int64_t part) const { return {edge(part), edge(part + 1) - edge(part)}; }

 private:
  int64_t edge(int64_t part) const { return std::min(units_ * part / parts_ * unit_, length_); }

  int64_t length_, unit_, units_, parts_;
};

/// Threads that are borrowed from a pool.
struct Team {
  int64_t size = 1;
  /// Has the pool run `task(data)` at some time; false if it will not.
  std::function<bool(void (*task)(void*), void* data)> schedule;
  /// In place of that, if given: runs `task(data)` on up to `size` threads, and waits for them.
  void (*fork)(void (*task)(void*), void* data) = nullptr;

  /// How many tasks to make of work that takes as long as so many multiply-adds.
  int64_t tasks_for(int64_t work, int64_t most_per_thread = 4) const;
  /// Runs `task` on each index below `count`. The caller takes part and never waits for a thread
  /// that has not started, so it may itself be one of the pool's.
  void for_each(int64_t count, const std::function<void(int64_t)>& task) const;
  /// The same for indices that are too small to be a task each, and take `work` in all.
  void share(int64_t count, int64_t work, const std::function<void(int64_t)>& visit) const;
};

/// Uninitialised floats, aligned to a cache line. A thread reuses the memory from call to call.
class Scratch {
 public:
  explicit Scratch(int64_t count);
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  float* data() const { return data_; }

 private:
  float* data_;
};

/// How many floats a block may have that is to stay in a core's second-level cache.
int64_t cached_floats();

/// A row stride of at least `length` floats that spreads the rows over the sets of a cache.
constexpr int64_t odd_stride(int64_t length) { return (divide_up(length, 16) | 1) * 16; }

}  // namespace lazuli::kernels
