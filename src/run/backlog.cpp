#include "run/backlog.h"

#include <ATen/Parallel.h>

#include "base/metrics.h"
#include "pjrt/exit.h"
#include "run/chain.h"
#include "run/crew.h"
#include "run/executor.h"
#include "run/interpreter.h"
#include "run/openmp.h"
#include "trace/kernel.h"
#include "trace/risk.h"
#include "trace/tape.h"

namespace lazuli::run {

using trace::Cell;

bool Backlog::takes(const trace::Signature& signature) {
  return signature.functions.empty() && !signature.open && !signature.folded &&
         !is_collective(signature);
}

void Backlog::add(trace::Nodes nodes) {
  static Counter& count = Counter::named("OverlappedOps");
  count.add(std::ssize(nodes));
  ++added_;
  for (const std::unique_ptr<trace::Node>& node : nodes) {
    has_doubts_ |= node->in_doubt;
    for (const trace::CellPtr& input : node->inputs) {
      const bool is_old = input->state == Cell::State::ready && input->turn <= concluded_;
      if (is_old && !input->host) on_host(*input);
    }
    for (const trace::CellPtr& result : node->results) {
      if (!result) continue;
      result->state = Cell::State::ready;
      result->turn = added_;
    }
  }
  {
    const std::lock_guard lock(mutex_);
    turns_.push_back({std::move(nodes), at::get_num_threads()});
  }
  if (has_errand_.exchange(true)) return;
  Crew::get().send([this] {
    const pjrt::Busy busy;
    while (run_turn()) {
    }
    has_errand_ = false;
    while (run_turn()) {  // that came in just then
    }
  });
}

void Backlog::run(trace::Nodes& nodes) {
  const trace::PlainDispatch plain;
  Chain chain;
  try {
    for (std::unique_ptr<trace::Node>& node : nodes) {
      if (!trace::is_dead(*node)) {
        const bool is_chained = Chain::takes(*node);
        if (!is_chained) chain.run();
        Interpretation interpretation(*node);
        is_chained ? interpretation.leave_to(chain) : interpretation.compute();
        interpretation.store();
        charge(*node, ledger_);
      }
      node.reset();
    }
  } catch (...) {
    error_ = std::current_exception();
  }
  chain.run();
}

bool Backlog::run_turn() {
  std::unique_lock lock(mutex_);
  if (turns_.empty() || has_failed_ || is_running_.exchange(true)) return false;
  Turn turn = std::move(turns_.front());
  turns_.pop_front();
  lock.unlock();
  if (const int usual = at::get_num_threads(); usual == turn.threads) {
    run(turn.nodes);
  } else {
    set_openmp_threads(turn.threads);
    run(turn.nodes);
    set_openmp_threads(usual);
  }
  lock.lock();
  if (error_) {
    turns_.push_front(std::move(turn));
    has_failed_ = true;
  } else {
    ++done_;
  }
  is_running_ = false;
  lock.unlock();
  Crew::get().wake();
  return true;
}

void Backlog::approach(uint64_t turn) {
  const accounts::Doing doing(accounts::Activity::first_tier);
  const Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(50);
  while (!has_reached(turn) && Clock::now() < deadline) {
    if (run_turn()) continue;
    Crew::get().help_until([&] { return has_reached(turn) || !is_running_; },
                           std::chrono::milliseconds(50));
  }
}

bool Backlog::provides(const Cell& cell) {
  if (cell.turn <= concluded_) return true;
  while (!has_reached(cell.turn)) approach(cell.turn);
  return done_ >= cell.turn;
}

std::optional<Backlog::Failure> Backlog::conclude() {
  const std::lock_guard lock(mutex_);
  done_ = concluded_ = added_;
  has_doubts_ = false;
  if (!has_failed_.exchange(false)) return std::nullopt;
  Failure failure{.error = std::exchange(error_, nullptr)};
  for (Turn& turn : std::exchange(turns_, {})) {
    for (std::unique_ptr<trace::Node>& node : turn.nodes) {
      if (!node) continue;
      for (const trace::CellPtr& result : node->results) {
        if (result) result->state = Cell::State::pending;
      }
      failure.nodes.push_back(std::move(node));
    }
  }
  return failure;
}

}  // namespace lazuli::run
