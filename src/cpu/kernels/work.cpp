#include "cpu/kernels/work.h"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <exception>
#include <memory>
#include <new>
#include <vector>

namespace lazuli::kernels {
namespace {

/// Outlives the call that made it, for the threads that come too late.
struct Job {
  Job(int64_t count, const std::function<void(int64_t)>& task)
      : count(count), task(task), unfinished(static_cast<int32_t>(count)) {}

  void take_part() {
    for (int64_t index = next++; index < count; index = next++) {
      try {
        task(index);
      } catch (...) {
        if (!failed.exchange(true)) error = std::current_exception();
      }
      if (--unfinished == 0) unfinished.notify_one();
    }
  }

  void wait() const {
    // The others are in their last tasks, which mostly end sooner than a sleeper would wake.
    const auto patience = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
    for (int32_t left = unfinished; left != 0; left = unfinished) {
      if (std::chrono::steady_clock::now() > patience) unfinished.wait(left);
    }
  }

  int64_t count;
  const std::function<void(int64_t)>& task;
  std::atomic<int64_t> next = 0;
  std::atomic<int32_t> unfinished;
  std::atomic<bool> failed = false;
  std::exception_ptr error;
};

void help(void* ticket) {
  const std::unique_ptr<std::shared_ptr<Job>> job(static_cast<std::shared_ptr<Job>*>(ticket));
  (*job)->take_part();
}

struct Block {
  struct alignas(64) Line {
    float elements[16];
  };
  std::unique_ptr<Line[]> lines;
  int64_t line_count = 0;
};

/// Scratches nest, so the first `in_use` blocks are taken.
struct Blocks {
  std::vector<Block> all;
  size_t in_use = 0;
};

thread_local Blocks blocks;

}  // namespace

int64_t Team::tasks_for(int64_t work, int64_t most_per_thread) const {
  constexpr int64_t least_work = int64_t{1} << 20;  // about what it takes to wake a thread
  const int64_t tasks = std::clamp<int64_t>(work / least_work, 1, size * most_per_thread);
  return size == 1 ? 1 : tasks > size ? tasks / size * size : tasks;
}

void Team::for_each(int64_t count, const std::function<void(int64_t)>& task) const {
  if (count <= 1 || size == 1) {
    for (int64_t index = 0; index < count; ++index) task(index);
    return;
  }
  if (fork != nullptr) {
    Job job(count, task);
    fork([](void* shared) { static_cast<Job*>(shared)->take_part(); }, &job);
    if (job.error) std::rethrow_exception(job.error);
    return;
  }
  const auto job = std::make_shared<Job>(count, task);
  for (int64_t helpers = std::min(size, count) - 1; helpers > 0; --helpers) {
    auto* ticket = new (std::nothrow) std::shared_ptr<Job>(job);
    if (ticket != nullptr && !schedule(help, ticket)) delete ticket;
  }
  job->take_part();
  job->wait();
  if (job->error) std::rethrow_exception(job->error);
}

void Team::share(int64_t count, int64_t work, const std::function<void(int64_t)>& visit) const {
  const Split shares(count, tasks_for(work, 16));
  for_each(shares.count(), [&](int64_t task) {
    const Range own = shares[task];
    for (int64_t index = own.start; index < own.end(); ++index) visit(index);
  });
}

Scratch::Scratch(int64_t count) {
  if (blocks.in_use == blocks.all.size()) blocks.all.emplace_back();
  Block& block = blocks.all[blocks.in_use];
  if (const int64_t needed = divide_up(count, 16); needed > block.line_count) {
    block = {std::make_unique_for_overwrite<Block::Line[]>(needed), needed};
  }
  data_ = reinterpret_cast<float*>(block.lines.get());
  ++blocks.in_use;
}

Scratch::~Scratch() { --blocks.in_use; }

int64_t cached_floats() {
  static const int64_t bytes =
      std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE) / 2, 128 << 10, 512 << 10);
  return bytes / 4;
}

}  // namespace lazuli::kernels
