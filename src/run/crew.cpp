#include "run/crew.h"

#include <ATen/Parallel.h>

#include <system_error>
#include <thread>

#include "base/machine.h"
#include "base/metrics.h"
#include "compile/compiler.h"
#include "run/openmp.h"

namespace lazuli::run {
namespace {

/// The next kernel mostly comes sooner than a sleeper would wake.
class Spin {
 public:
  /// False once it is time to sleep.
  bool again() {
    constexpr int between_looks = 32;
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
    if (++count_ % between_looks != 0) return true;
    if (count_ == between_looks) end_ = Clock::now() + std::chrono::microseconds(400);
    if (count_ % (8 * between_looks) == 0) std::this_thread::yield();
    return Clock::now() < end_;
  }

 private:
  int64_t count_ = 0;
  Clock::time_point end_;
};

}  // namespace

Crew& Crew::get() {
  static Crew& crew = *new Crew;  // its members outlive the program
  return crew;
}

kernels::Team Crew::team() {
  return {.size = at::get_num_threads(), .fork = [](void (*task)(void*), void* data) {
            get().fork(task, data, at::get_num_threads());
          }};
}

void Crew::hire(int count) {
  keep_openmp_from_spinning();
  count = static_cast<int>(std::min<int64_t>(count, core_quota() - 1));
  if (working_.load(std::memory_order_relaxed) == count) return;
  const std::lock_guard lock(mutex_);
  working_ = count;
  beds_[2].news.notify_all();
  try {
    for (; hired_ < count; ++hired_) std::thread(&Crew::serve, this, hired_.load()).detach();
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): callers do the work
  }
}

void Crew::wake(Bed& bed) {
  if (bed.sleepers == 0) return;
  const std::lock_guard lock(mutex_);
  bed.news.notify_all();
}

void Crew::send(std::function<void()> errand) {
  hire(at::get_num_threads() - 1);
  if (hired_ == 0) return;
  {
    const std::lock_guard lock(mutex_);
    errands_.push_back(std::move(errand));
    ++errand_count_;
  }
  wake();
}

bool Crew::run_errand() {
  if (errand_count_ == 0) return false;
  std::unique_lock lock(mutex_);
  const std::function<void()> errand = std::move(errands_.front());
  errands_.pop_front();
  --errand_count_;
  lock.unlock();
  errand();
  return true;
}

bool Crew::join_job(uint64_t& last) {
  uint64_t job = job_;
  do {
    if ((job & open_bit) == 0 || job / first_job == last) return false;
  } while (!job_.compare_exchange_weak(job, job + 1));
  last = job / first_job;
  task_(data_);
  --job_;
  return true;
}

void Crew::fork(void (*task)(void*), void* data, int threads) {
  const int busy = ++callers_ + (compile::is_compiling_ahead() ? 1 : 0);
  if (busy >= threads || is_taken_.exchange(true)) {
    task(data);
  } else {
    hire(threads - 1);
    task_ = task;
    data_ = data;
    job_ += first_job + open_bit;
    wake(beds_[0]);
    wake(beds_[1]);
    task(data);
    job_ -= open_bit;
    for (Spin spin; (job_ & helper_mask) != 0;) spin.again();
    is_taken_ = false;
  }
  --callers_;
}

void Crew::help_until(const std::function<bool()>& is_done, std::chrono::milliseconds longest,
                      Bed& bed) {
  const Clock::time_point deadline = Clock::now() + longest;
  uint64_t last = 0;
  const auto has_news = [&] {
    return ((job_ & open_bit) != 0 && job_ / first_job != last) || is_done();
  };
  for (Spin spin; !is_done();) {
    if (!join_job(last)) {
      if (spin.again()) continue;
      std::unique_lock lock(mutex_);
      ++bed.sleepers;
      bed.news.wait_until(lock, deadline, has_news);
      --bed.sleepers;
    }
    if (Clock::now() >= deadline) return;
    spin = {};
  }
}

void Crew::serve(int number) {
  const std::function<bool()> is_called_away = [this, number] {
    return number >= working_ || (number == 0 && errand_count_ > 0);
  };
  while (true) {
    help_until(is_called_away, std::chrono::hours(1), beds_[number == 0 ? 0 : 1]);
    if ((number == 0 && run_errand()) || number < working_) continue;
    std::unique_lock lock(mutex_);
    beds_[2].news.wait(lock, [&] { return number < working_; });
  }
}

}  // namespace lazuli::run
