// The part of the Runtime that compiles programs, launches them and waits for them.
#include <algorithm>

#include "compile/preferences.h"
#include "run/executor.h"
#include "run/openmp.h"
#include "run/runtime.h"
#include "run/unlocked.h"
#include "trace/folding.h"
#include "trace/risk.h"

namespace lazuli::run {

using compile::Compilation;

namespace {

template <class Future>
bool is_ready(const Future& future) {
  return future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

std::string message_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& known) {
    return known.what();
  }
}

bool is_out_of_memory(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& known) {
    return dynamic_cast<const pjrt::OutOfMemory*>(&known) != nullptr;
  }
}

std::exception_ptr as_pytorchs(const std::exception_ptr& error) {
  if (!is_out_of_memory(error)) return error;
  try {
    C10_THROW_ERROR(OutOfMemoryError, "The xla device is out of memory. " + message_of(error));
  } catch (...) {
    return std::current_exception();
  }
}

/// The op that counts as having failed, if a step cannot run on an accelerator and must not run on
/// the host. What comes before it, such as the setting up of a model, is light and is not lost.
const trace::Node* scapegoat(const trace::Nodes& nodes, bool lacks_memory) {
  const auto exchanges = [](const auto& node) {
    return node->signature->route == trace::Signature::Route::lowered &&
           is_collective(*node->signature);
  };
  if (!lacks_memory && std::ranges::none_of(nodes, exchanges)) return nullptr;
  const auto heavy = std::ranges::find_if(nodes, [&](const auto& node) {
    return node->signature->multiply_adds > 0 || exchanges(node);
  });
  if (heavy != nodes.end()) return heavy->get();
  return std::ranges::max_element(nodes, {},
                                  [](const auto& node) { return node->signature->bytes_moved; })
      ->get();
}

bool has_program(const Plan& plan) {
  const Compilation compilation = find_program(plan.key, compile::current_target());
  return compilation.valid() && is_ready(compilation);
}

compile::Source source_of(const trace::Graph& graph, const compile::Target& target,
                          const Plan& plan) {
  if (!plan.padded) return generate(graph, target, plan.moving);
  const compile::Padding padding = plan.padded->padding_of(graph);
  return generate(graph, target, plan.moving, {}, &padding);
}

}  // namespace

// Op by op, the interpreter finds the one that cannot have its memory, and spares the rest.
void Runtime::recover(Lock& lock, trace::Nodes nodes, const std::exception_ptr& error) {
  const trace::ThreadId thread = nodes.back()->thread;
  if (!Executor::current().interprets()) {
    nodes = trace::unfold(std::move(nodes));
    if (const trace::Node* blamed = scapegoat(nodes, is_out_of_memory(error))) {
      const auto first_lost = std::ranges::find(nodes, blamed, &std::unique_ptr<trace::Node>::get);
      trace::Unwinding unwinding(*blamed, as_pytorchs(error));
      trace::Nodes lost(std::make_move_iterator(first_lost), std::make_move_iterator(nodes.end()));
      nodes.erase(first_lost, nodes.end());
      tape_.put_back(std::move(lost));
      interpret_all(lock, std::move(nodes));
      return unwind(unwinding);
    }
  }
  interpret_all(lock, std::move(nodes));
  if (Backend::get().settings.tier == Tier::automatic && Executor::current().interprets()) {
    if (!failures_.has_one_for(thread)) {
      TORCH_WARN_ONCE("torch_xla ran a graph op by op, because XLA could not: ", message_of(error));
    }
  } else {
    failures_.add(thread, error);
  }
}

void Runtime::await_queued(Lock& lock, size_t left) {
  while (!queued_.empty() && (queued_.size() > left || is_ready(queued_.front().ended()))) {
    if (const auto ended = queued_.front().ended(); !is_ready(ended)) {
      const accounts::Doing doing(accounts::Activity::compiled);
      const Unlocked unlocked(lock);
      compile::wait_for(ended);
      continue;
    }
    try {
      queued_.front().conclude();
    } catch (const Error&) {
      failures_.add(queued_.front().thread(), as_pytorchs(std::current_exception()));
    }
    queued_.pop_front();
  }
}

void Runtime::clear_the_way(Lock& lock) {
  constexpr size_t most_queued = 2;
  if (!queued_.empty()) await_queued(lock, most_queued - 1);
  if (!in_flight_ && !backlog_.is_open()) return;
  if (!in_flight_ || !in_flight_->is_sure() || is_ready(in_flight_->ended())) return settle(lock);
  static Counter& count = Counter::named("QueuedStep");
  count.add();
  queued_.emplace_back(std::move(*in_flight_)).let_go();
  in_flight_.reset();
}

void Runtime::settle(Lock& lock) {
  while (!queued_.empty() || backlog_.is_open() || (in_flight_ && !is_ready(in_flight_->ended()))) {
    if (!queued_.empty()) {
      await_queued(lock, 0);
      continue;
    }
    if (backlog_.is_open()) {
      catch_up(lock);
      continue;
    }
    const auto ended = in_flight_->ended();
    const accounts::Doing doing(accounts::Activity::compiled);
    const Unlocked unlocked(lock);
    compile::wait_for(ended);
  }
  if (!in_flight_) return;
  Launch launch = std::move(*in_flight_);
  in_flight_.reset();
  try {
    if (std::optional<trace::Unwinding> unwinding = launch.conclude()) unwind(*unwinding);
    safe_bytes_ = std::max(safe_bytes_, launch.new_bytes());
  } catch (const Error&) {
    recover(lock, launch.retract(), std::current_exception());
  }
}

void Runtime::prepare(const trace::Graph& graph, const Plan& plan, const Occasion& occasion) {
  const compile::Target target = compile::current_target();
  if (find_program(plan.key, target).valid()) return;
  watcher_->compiling(graph, plan, occasion);
  const accounts::Doing doing(accounts::Activity::compiling);
  try {
    start_compilation(plan.key, target, generate(graph, target, plan.moving), /*ahead=*/true);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the launch meets it again, and says so
  }
}

bool Runtime::try_running(Lock& lock, const trace::Graph& graph, Stage stage, const Plan& plan,
                          const Occasion& occasion, Awaited& awaited) {
  if (stage == Stage::launch) {
    const bool may_wait = thread_mode().compiles != Compiles::never;
    if (may_wait || has_program(plan)) return try_launch(lock, graph, plan, occasion, awaited);
    static Counter& unprepared = Counter::named("UnpreparedGraph");
    unprepared.add();
  }
  if (!queued_.empty()) {  // the interpreter would wait for them with the lock held
    settle(lock);
    return false;
  }
  if (stage == Stage::prepare) prepare(graph, plan, occasion);
  watcher_->running(graph, plan, occasion);
  interpret_all(lock, tape_.take(graph));
  return true;
}

bool Runtime::try_regions(Lock& lock, const trace::Graph& graph, const Schedule& schedule,
                          const Occasion& occasion) {
  std::vector<uint64_t> times(graph.nodes.size());
  std::ranges::transform(graph.nodes, times.begin(), &trace::Node::time);
  std::span<const uint64_t> left = times;
  for (const Region& region : schedule.regions) {
    const Stage stage = region.is_wide ? Stage::interpret : schedule.stage;
    Awaited awaited;
    for (bool is_done = false; !is_done;) {
      settle(lock);
      raise_unreported(lock);
      const std::optional<trace::Graph> part = tape_.part(left.first(region.length));
      if (!part || needs_thread_that_is_away(*part)) return false;
      const Plan plan = region.is_wide ? Plan() : planner_.plan(*part, stage);
      is_done = try_running(lock, *part, stage, plan, occasion, awaited);
    }
    left = left.subspan(region.length);
  }
  return true;
}

bool Runtime::try_launch(Lock& lock, const trace::Graph& graph, const Plan& plan,
                         const Occasion& occasion, Awaited& awaited) {
  static Counter& hits = Counter::named("CachedCompile");
  static Counter& launches = Counter::named("ExecuteComputation");
  static Counter& padded = Counter::named("PaddedGraph");
  const bool was_awaited = awaited.second.valid() && awaited.first == plan.key;
  const compile::Target target = compile::current_target();
  Compilation compilation = was_awaited ? awaited.second : find_program(plan.key, target);
  try {
    if (!compilation.valid()) {
      const accounts::Doing doing(accounts::Activity::compiling);
      compile::Source source = source_of(graph, target, plan);
      watcher_->compiling(graph, plan, occasion);
      compilation = start_compilation(plan.key, target, std::move(source));
    } else if (is_ready(compilation)) {
      watcher_->running(graph, plan, occasion);
      const accounts::Doing doing(accounts::Activity::compiled);
      in_flight_.emplace(tape_, graph, compilation.get(), device_,
                         plan.padded ? plan.padded->counts : hlo::Ints(), headroom_);
      if (plan.padded) padded.add();
      keep_openmp_from_spinning();
      launches.add();
      hits.add(was_awaited ? 0 : 1);
      return true;
    }
  } catch (const Error& error) {
    if (plan.padded) {  // the graph's own program may do better
      const bool names_op = dynamic_cast<const compile::CannotPad*>(&error) != nullptr;
      Counter::named(text("UnpaddedGraph/", names_op ? error.what() : "XLA")).add();
      planner_.give_up(*plan.padded);
      return false;
    }
    recover(lock, tape_.take(graph), std::current_exception());
    return true;
  }
  awaited = {plan.key, compilation};
  const int64_t ops = graph.op_count();
  const Clock::time_point start = Clock::now();
  {
    const accounts::Doing doing(accounts::Activity::compiling);
    const Unlocked unlocked(lock);
    compile::wait_for_compilation(compilation, ops);
  }
  watcher_->compiled(Clock::now() - start);
  return false;
}

}  // namespace lazuli::run
