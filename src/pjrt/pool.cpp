#include "pjrt/pool.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <future>
#include <limits>
#include <mutex>

#include "base/settings.h"
#include "pjrt/ffi.h"

namespace lazuli::pjrt {
namespace {

std::atomic<int64_t> most_working = std::numeric_limits<int64_t>::max();

struct Pool {
  std::mutex mutex;
  std::condition_variable limit_changed;
  int64_t size = 0;
  int64_t resting = 0;  // or about to

  int64_t working() const { return size - resting; }
};

Pool& pool() {
  static Pool& shared = *new Pool;  // threads still rest during exit
  return shared;
}

void rest(void*) {
  std::unique_lock lock(pool().mutex);
  pool().limit_changed.wait(lock, [] { return pool().working() < most_working; });
  --pool().resting;
}

void rest_spare_threads(const FfiCall& call) {
  *static_cast<bool*>(call.result(0).data) = true;
  const std::lock_guard lock(pool().mutex);
  pool().size = call.pool_size();
  while (pool().working() > most_working && call.schedule(rest, nullptr)) ++pool().resting;
}

const FfiTarget<rest_spare_threads> registered("lazuli_rest_spare_threads");

/// Only a call from a program can reach the pool.
void call_from_a_program(const Client& client) {
  constexpr std::string_view source = R"(func.func @main() -> tensor<i1> {
    %0 = stablehlo.custom_call @lazuli_rest_spare_threads()
        {api_version = 4 : i32, backend_config = {}} : () -> tensor<i1>
    return %0 : tensor<i1>
  })";
  static const Executable* const program = client.compile(source, {}, Spread::none).release();
  const auto ended = std::make_shared<std::promise<void>>();
  program->launch({client.devices().data(), 1}, {}, {}, 1,
                  [ended](const std::exception_ptr&) { ended->set_value(); });
  ended->get_future().wait();
}

/// No less than the size that XLA has chosen.
int64_t largest_pool(const Client& client) {
  cpu_set_t usable{};
  if (sched_getaffinity(0, sizeof usable, &usable) != 0 || text_setting("NPROC"))
    return std::numeric_limits<int64_t>::max();
  return std::max<int64_t>(CPU_COUNT(&usable), std::ssize(client.devices()));
}

}  // namespace

void limit_working_threads(const Client& client, int64_t count) {
  if (count == most_working) return;
  static const int64_t largest = largest_pool(client);
  std::unique_lock lock(pool().mutex);
  const bool is_fewer = count < std::min(most_working.exchange(count), largest);
  pool().limit_changed.notify_all();
  lock.unlock();
  if (is_fewer) call_from_a_program(client);
}

int64_t most_working_threads() { return most_working; }

}  // namespace lazuli::pjrt
