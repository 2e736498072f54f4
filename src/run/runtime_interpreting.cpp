// The part of the Runtime that runs a graph op by op.
#include <c10/util/ScopeExit.h>

#include <unordered_set>

#include "compile/embedder.h"
#include "run/chain.h"
#include "run/executor.h"
#include "run/interpreter.h"
#include "run/runtime.h"
#include "run/unlocked.h"
#include "trace/folding.h"
#include "trace/kernel.h"

namespace lazuli::run {

using compile::embedder;

namespace {

bool is_long(const trace::Signature& signature) {
  return signature.bytes_moved >= 32 << 10 || !signature.functions.empty();
}

/// Nothing that another thread may do with the node's cells can disturb it. A write in place could
/// be: looking ahead and undoing both read the old value.
bool needs_no_lock(const trace::Node& node) {
  const trace::Signature& signature = *node.signature;
  return signature.functions.empty() && signature.route == trace::Signature::Route::lowered &&
         std::ranges::none_of(signature.writes, [&](const trace::Signature::Write& write) {
           return node.inputs[write.input]->has_value();
         });
}

}  // namespace

bool Runtime::is_away(trace::ThreadId thread) const {
  return std::ranges::find(away_, thread) != away_.end();
}

bool Runtime::needs_thread_that_is_away(const trace::Graph& graph) const {
  const auto is_awaited = [&](const trace::CellPtr& cell) {
    return cell->state == trace::Cell::State::pending && is_away(cell->producer->thread);
  };
  return !away_.empty() && std::ranges::any_of(graph.nodes, [&](const trace::Node* node) {
    return is_away(node->thread) || std::ranges::any_of(node->inputs, is_awaited);
  });
}

void Runtime::await_return(Lock& lock) {
  if (returned_.wait_for(lock, std::chrono::milliseconds(100)) == std::cv_status::no_timeout)
    return;
  const Unlocked unlocked(lock);
  embedder().check_interrupt();
}

std::optional<LoopLeft> Runtime::interpret_some(Lock& lock, trace::Nodes& nodes) {
  constexpr int64_t ops_between_looks = 64;  // at the clock, unless they are long
  const Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(100);
  const trace::PlainDispatch plain;
  const trace::ThreadId self = trace::this_thread();
  const bool may_leave = is_shared_ && std::ranges::all_of(nodes, [&](const auto& node) {
                           return node->thread == self;
                         });
  if (may_leave) away_.push_back(self);
  const auto come_back = c10::make_scope_exit([&] {
    if (std::erase(away_, self) > 0) returned_.notify_all();
  });
  Chain chain;
  int64_t count = 0;
  for (std::unique_ptr<trace::Node>& node : nodes) {
    if (trace::is_dead(*node)) {
      node.reset();
      continue;
    }
    // Other threads must not see the results of a chain before it has run.
    const bool is_chained = !may_leave && Chain::takes(*node);
    if (!is_chained) chain.run();
    try {
      Interpretation interpretation(*node);
      std::optional<Unlocked> unlocked;
      if (may_leave && is_long(*node->signature) && needs_no_lock(*node)) unlocked.emplace(lock);
      is_chained ? interpretation.leave_to(chain) : interpretation.compute();
      unlocked.reset();
      interpretation.commit();
    } catch (const LoopLeft& left) {
      return left;
    } catch (...) {
      chain.run();
      trace::Unwinding unwinding(*node, std::current_exception());
      tape_.put_back(std::exchange(nodes, {}));
      unwind(unwinding);
      break;
    }
    charge(*node, ledger_);
    const bool looks = is_long(*node->signature) || ++count % ops_between_looks == 0;
    node.reset();  // frees what only it needed, as eager PyTorch would by now
    if (looks && Clock::now() > deadline) break;
  }
  chain.run();
  return std::nullopt;
}

// A handler may use the device, or raise, so the nodes wait on the tape. They are not planned anew,
// or the clock would have a say in the tier.
trace::Nodes Runtime::heed_signals(Lock& lock, trace::Nodes nodes,
                                   const std::optional<LoopLeft>& left) {
  const uint64_t first = nodes.front()->time;
  std::unordered_set<uint64_t> times;
  for (const std::unique_ptr<trace::Node>& node : nodes) times.insert(node->time);
  tape_.put_back(std::move(nodes));
  try {
    const Unlocked unlocked(lock);
    embedder().check_interrupt();
  } catch (...) {
    const auto loop = std::ranges::find(tape_.nodes(), first, &trace::Node::time);
    if (left && left->may_be_endless && loop != tape_.nodes().end())
      trace::Unwinding(**loop, std::make_exception_ptr(*left)).sweep(tape_);
    throw;
  }
  while (true) {
    settle(lock);
    trace::Graph rest;
    for (const std::unique_ptr<trace::Node>& node : tape_.nodes()) {
      if (times.contains(node->time)) rest.nodes.push_back(node.get());
    }
    if (!needs_thread_that_is_away(rest)) return tape_.take(rest);
    await_return(lock);
  }
}

void Runtime::hand_over(size_t held_back) {
  const auto is_refused = [](const std::unique_ptr<trace::Node>& node) {
    return !Backlog::takes(*node->signature) || node->thread != trace::this_thread();
  };
  const trace::Nodes& nodes = tape_.nodes();
  const bool needs_whole_graph = thread_mode().full_graph ||
                                 thread_mode().compiles == Compiles::now || is_inspected_ ||
                                 watcher_->wants_frames() || watcher_->verifies();
  if (needs_whole_graph || in_flight_ || !away_.empty()) return head_start_.stop();
  const auto wanted = nodes.end() - static_cast<ptrdiff_t>(held_back);
  const auto end = std::find_if(nodes.begin(), wanted, is_refused);
  if (end != wanted) head_start_.stop();
  if (end == nodes.begin()) return;
  head_start_.take();
  backlog_.add(tape_.take_first(end - nodes.begin()));
}

void Runtime::catch_up(Lock& lock) {
  for (uint64_t turn = 0; !backlog_.has_reached(turn = backlog_.last_turn());) {
    const Unlocked unlocked(lock);
    backlog_.approach(turn);
    if (!backlog_.has_reached(turn)) embedder().check_interrupt();
  }
  std::optional<Backlog::Failure> failure = backlog_.conclude();
  if (!failure) return;
  head_start_.stop();
  trace::Unwinding unwinding(*failure->nodes.front(), failure->error);
  tape_.put_back(std::move(failure->nodes));
  unwind(unwinding);
}

void Runtime::interpret_all(Lock& lock, trace::Nodes nodes) {
  static Counter& graphs = Counter::named("InterpretedGraph");
  static Metric& time = Metric::named("InterpretTime");
  graphs.add();
  const accounts::Doing doing(accounts::Activity::first_tier);
  nodes = trace::unfold(std::move(nodes));
  const Clock::time_point start = Clock::now();
  while (!nodes.empty()) {
    const std::optional<LoopLeft> left = interpret_some(lock, nodes);
    std::erase(nodes, nullptr);
    if (!nodes.empty()) nodes = heed_signals(lock, std::move(nodes), left);
  }
  time.add_span(start);
}

}  // namespace lazuli::run
