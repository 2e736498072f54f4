#include "run/interruption.h"

#include <atomic>
#include <bit>
#include <csignal>
#include <limits>

#include "base/metrics.h"
#include "hlo/control.h"
#include "hlo/movement.h"
#include "pjrt/ffi.h"

namespace lazuli::run {
namespace {

using Handler = void (*)(int);

std::atomic<int64_t> presses = 0;
std::atomic<int64_t> interruptions = 0;
std::atomic<Handler> pythons_handler = nullptr;

void count_signal(int number) {
  ++presses;
  pythons_handler.load()(number);
}

/// Each `signal.signal` in Python puts its own handler back, so each loop has to do this anew. Only
/// the first handler that is met gets wrapped: a later one might be wrapping ours.
void count_signals() {
  struct sigaction action{};
  sigaction(SIGINT, nullptr, &action);
  const Handler handler = action.sa_handler;
  if ((action.sa_flags & SA_SIGINFO) != 0 || handler == SIG_DFL || handler == SIG_IGN) return;
  Handler known = nullptr;
  if (!pythons_handler.compare_exchange_strong(known, handler) && known != handler) return;
  action.sa_handler = count_signal;
  sigaction(SIGINT, &action, nullptr);
}

constexpr std::string_view target_name = "lazuli_loop_watch";
using Words = std::array<int64_t, 2>;

void look(const pjrt::FfiCall& call) {
  auto watch = std::bit_cast<LoopWatch>(*static_cast<const Words*>(call.operand(0).data));
  const bool going_on = *static_cast<const bool*>(call.operand(1).data);
  *static_cast<bool*>(call.result(1).data) = going_on && watch.is_due_in_program();
  *static_cast<Words*>(call.result(0).data) = std::bit_cast<Words>(watch);
}

const pjrt::FfiTarget<look> registered(target_name);

}  // namespace

void note_interruption() { ++interruptions; }

bool LoopWatch::is_due_in_program() { return is_due(interruptions); }

void LoopWatch::look(bool may_be_endless) {
  if (deadline_ == 0) count_signals();
  if (is_due(presses)) throw LoopLeft(may_be_endless);
}

bool LoopWatch::is_due(int64_t signals) {
  constexpr int64_t never = std::numeric_limits<int64_t>::max();
  if (deadline_ == 0) {
    signals_seen_ = signals;
    deadline_ = never;
  }
  if (signals == signals_seen_) return false;
  const Clock::duration now = Clock::now().time_since_epoch();
  deadline_ = std::min(deadline_, (now + std::chrono::seconds(1)).count());
  return now.count() >= deadline_;
}

hlo::Value emit_loop_watch() { return hlo::full({std::ssize(Words())}, 0, DType::s64); }

hlo::Value emit_look(hlo::Value watch, hlo::Value going_on, std::vector<lower::Check>& checks) {
  // XLA runs a program of under 1,000 operations, counting each loop once, on the thread that
  // launches it. That thread could then not run signal handlers.
  const hlo::Value ballast = hlo::iota({2048}, 0, DType::s32) + cast(going_on, DType::s32);
  const hlo::Values results =
      hlo::ffi_call(target_name, {watch, going_on, ballast}, {watch.type(), going_on.type()}, {});
  lower::Check& check = checks.emplace_back();
  check.failed = results[1];
  check.message = LoopWatch::message;
  return results[0];
}

}  // namespace lazuli::run
