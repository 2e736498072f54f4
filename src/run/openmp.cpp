#include "run/openmp.h"

#include <ATen/Parallel.h>
#include <dlfcn.h>
#include <torch/csrc/stable/c/shim.h>

#include <atomic>
#include <system_error>
#include <thread>

#include "pjrt/exit.h"

namespace lazuli::run {
namespace {

enum class Spare : uint8_t { absent, unwanted, wanted };

std::atomic<Spare> spare = Spare::absent;

void hold_spare_thread(std::unique_ptr<pjrt::Busy> starting) {
  at::internal::lazy_init_num_threads();
  set_openmp_threads(2);
  torch_parallel_for(0, 2, 1, [](int64_t, int64_t, void*) {}, nullptr);
  starting.reset();
  for (Spare last = Spare::wanted; last != Spare::unwanted;) {
    spare = last = Spare::unwanted;
    std::this_thread::sleep_for(std::chrono::seconds(1));
    spare.compare_exchange_strong(last, Spare::absent);
  }
}

}  // namespace

void set_openmp_threads(int count) {
  static auto* const set =
      reinterpret_cast<void (*)(int)>(dlsym(RTLD_DEFAULT, "omp_set_num_threads"));
  if (set != nullptr) set(count);
}

OneThread::OneThread() : usual_count_(at::get_num_threads()) { set_openmp_threads(1); }
OneThread::~OneThread() { set_openmp_threads(usual_count_); }

void keep_openmp_from_spinning() {
  if (spare.load(std::memory_order_relaxed) == Spare::wanted || at::get_num_threads() == 1 ||
      spare.exchange(Spare::wanted) != Spare::absent) {
    return;
  }
  try {
    std::thread(hold_spare_thread, std::make_unique<pjrt::Busy>()).detach();
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): it costs only speed
  }
}

}  // namespace lazuli::run
