// The first tier's threads.
#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

#include "cpu/kernels/work.h"

namespace lazuli::run {

/// One thread fewer than PyTorch would use, as the user's own is the last. A thread can join a
/// kernel that has begun, so one that was busy with Python helps as soon as it has to wait.
class Crew {
 public:
  static Crew& get();
  /// Work is split for all its threads, however many take part, so the bits do not depend on that.
  static kernels::Team team();

  /// Has the first member call `errand` at some time, unless no thread can be started.
  void send(std::function<void()> errand);
  /// Takes part in the others' kernels until `is_done`, or for about so long. Whoever makes that
  /// true calls `wake`.
  void help_until(const std::function<bool()>& is_done, std::chrono::milliseconds longest) {
    help_until(is_done, longest, beds_[0]);
  }
  void wake() { wake(beds_[0]); }

 private:
  struct Bed {
    std::atomic<int> sleepers = 0;
    std::condition_variable news;
  };

  void help_until(const std::function<bool()>& is_done, std::chrono::milliseconds longest,
                  Bed& bed);
  void wake(Bed& bed);
  void fork(void (*task)(void*), void* data, int threads);
  void hire(int count);
  void serve(int number);
  bool run_errand();
  /// `last` is the job that this thread has done its part of.
  bool join_job(uint64_t& last);

  // The parts of `job_`. Above them is its number.
  static constexpr uint64_t helper_mask = 0xFFFF, open_bit = 1 << 16, first_job = 1 << 17;

  alignas(64) std::atomic<uint64_t> job_ = 0;
  void (*task_)(void*) = nullptr;  // these two belong to whoever has set `is_taken_`
  void* data_ = nullptr;
  std::atomic<bool> is_taken_ = false;
  std::atomic<int> callers_ = 0;

  alignas(64) std::atomic<int> errand_count_ = 0;
  std::atomic<int> hired_ = 0;
  std::atomic<int> working_ = 0;  // members, of those that are hired
  std::mutex mutex_;
  /// For the first member and users' threads; for the other members; for those not wanted now.
  std::array<Bed, 3> beds_;
  std::deque<std::function<void()>> errands_;
};

}  // namespace lazuli::run
