#include "run/runtime.h"

#include <c10/util/ScopeExit.h>
#include <ranges>

#include "compile/embedder.h"
#include "run/capture.h"
#include "run/executor.h"
#include "run/foresight.h"
#include "run/unlocked.h"
#include "trace/folding.h"
#include "trace/function.h"
#include "trace/recording.h"
#include "trace/risk.h"
#include "trace/shards.h"

namespace lazuli::run {

using compile::embedder;
using trace::Cell;

ThreadMode& thread_mode() {
  thread_local ThreadMode mode;
  return mode;
}

Runtime& Runtime::of(int index) {
  const int64_t count = Backend::get().device_count;
  static const std::vector<Runtime*>& runtimes = *[&] {
    auto* all = new std::vector<Runtime*>;  // tensors may be freed during exit
    for (int device = 0; device < count; ++device) all->push_back(new Runtime(device));
    return all;
  }();
  TORCH_CHECK(index >= 0 && index < std::ssize(runtimes), "There is no device xla:", index,
              "; this process has ", runtimes.size(),
              ". On the CPU, CPU_NUM_DEVICES sets the number.");
  TORCH_CHECK(index == 0 || !Backend::get().is_partitioned(), "There is no device xla:", index,
              ". Under SPMD, xla:0 stands for all devices.");
  return *runtimes[index];
}

trace::Signature* Runtime::find_signature(const Lock&, const Hash& key) const {
  const auto found = signatures_.find(key);
  return found == signatures_.end() ? nullptr : found->second.get();
}

void Runtime::add_signature(const Lock&, trace::SignaturePtr signature) {
  if (signature_weight_ >= most_signatures) {
    signatures_.clear();
    signature_weight_ = 0;
  }
  constexpr size_t own_weight = 6;  // with its recipe, in steps of a function
  signature_weight_ += own_weight;
  for (const trace::FunctionPtr& function : signature->functions)
    signature_weight_ += function->steps.size();
  const Hash key = signature->hash;
  signatures_.emplace(key, std::move(signature));
}

void Runtime::make_room(Lock& lock) {
  if (Capture::current() != nullptr) return;
  const std::optional<Cause> cause = steps_.cut_due(tape_);
  if (cause && !thread_mode().full_graph) cut(lock, {*cause});
}

void Runtime::append(Lock& lock, std::unique_ptr<trace::Node> node,
                     c10::ArrayRef<trace::Slot*> slots) {
  if (Capture* capture = Capture::current()) return capture->add(std::move(node));
  if (node->in_doubt) {
    const std::exception_ptr error = foresee(*node, backlog_);
    if (error && (node->signature->writes.empty() || !slots.empty())) {
      trace::withdraw(*node, slots, error);
      std::rethrow_exception(error);
    }
  }
  if (tracing_since_ == Clock::time_point()) tracing_since_ = Clock::now();
  if (first_recorder_ == trace::ThreadId::none) first_recorder_ = node->thread;
  is_shared_ |= node->thread != first_recorder_;
  steps_.recorded(*node);
  head_start_.recorded(*node);
  tape_.append(std::move(node));
  // The program soon lets go of the latest results, which may then be dropped or overwritten.
  constexpr size_t held_back = 4, nodes_in_a_turn = 12;
  if (head_start_.is_on() && tape_.nodes().size() >= held_back + nodes_in_a_turn)
    hand_over(held_back);
  if (thread_mode().eager || Backend::get().settings.eager) {
    cut(lock, {Cause::eager_mode});
    await_doubts(lock);
  }
}

void Runtime::raise(const Lock&, const Cell& failed) { failures_.raise(failed.error); }

void Runtime::raise_unreported(const Lock&) { failures_.raise_own(); }

void Runtime::unwind(trace::Unwinding& unwinding) {
  unwinding.sweep(tape_);
  failures_.add(unwinding);
}

trace::Roots Runtime::roots_of(Cause cause) const {
  if (cause == Cause::too_much_pending) return {};
  if (cause != Cause::exit) return {trace::this_thread()};
  // The other replicas may have gone, so nothing is run that would wait for them.
  const auto collective = std::ranges::find_if(
      tape_.nodes(), [](const auto& node) { return is_collective(*node->signature); });
  return {.doubts_before = collective == tape_.nodes().end() ? trace::tick() : (*collective)->time};
}

void Runtime::cut(Lock& lock, Occasion occasion, std::span<Cell* const> wanted) {
  TORCH_CHECK(!thread_mode().full_graph || occasion.cause == Cause::sync,
              "The graph has to be cut inside torch_xla.compile(full_graph=True), because ",
              describe(occasion.cause), occasion.op.empty() ? "" : ": ", occasion.op,
              ".\nMove that out of the compiled code, or pass full_graph=False.");
  if (watcher_->wants_frames()) {
    const Unlocked unlocked(lock);
    occasion.frames = embedder().frames();
  }
  static Metric& tracing = Metric::named("LazyTracing");
  if (tracing_since_ != Clock::time_point()) tracing.add_span(std::exchange(tracing_since_, {}));
  steps_.was_cut(occasion.cause);
  const trace::Roots roots = roots_of(occasion.cause);
  std::function<void()> verification;
  if (watcher_->verifies()) {
    for (settle(lock); !away_.empty(); settle(lock)) await_return(lock);
    verification = watcher_->verification(tape_.select(roots, wanted), device_);
  }
  if (head_start_.is_on() && head_start_.was_taken()) hand_over(0);
  const int64_t missed = head_start_.missed();
  const auto end_stretch = c10::make_scope_exit([&] {
    head_start_.was_cut();
    turns_before_cut_ = backlog_.last_turn();
  });
  if (head_start_.was_taken()) {
    static Counter& graphs = Counter::named("InterpretedGraph");
    graphs.add();
    if (accounts::are_kept) accounts::add_graph(last_standing_);
    settle(lock);
  }
  Awaited awaited;
  while (!tape_.nodes().empty()) {
    clear_the_way(lock);
    raise_unreported(lock);
    trace::Graph graph = tape_.select(roots, wanted);
    if (graph.nodes.empty()) break;
    if (needs_thread_that_is_away(graph)) {
      await_return(lock);
      continue;
    }
    const size_t selected = graph.nodes.size();
    if (std::optional<trace::Graph> part = tape_.up_to_other_threads(graph))
      graph = std::move(*part);
    const Compiles compiles = thread_mode().compiles;
    const bool stays_whole = thread_mode().full_graph || compiles != Compiles::when_earned;
    const size_t count = stays_whole ? graph.nodes.size() : planner_.first_part(graph);
    if (count < graph.nodes.size()) graph = tape_.front(std::move(graph), count);
    const Schedule schedule =
        planner_.schedule(graph, occasion.cause, !thread_mode().full_graph, missed, compiles);
    if (schedule.stage != Stage::interpret) head_start_.compiled();
    if (schedule.interpreted_runs) head_start_.planned(*schedule.interpreted_runs);
    const bool is_done = schedule.regions.empty() ? try_running(lock, graph, schedule.stage,
                                                                schedule.plan, occasion, awaited)
                                                  : try_regions(lock, graph, schedule, occasion);
    if (is_done && accounts::are_kept) accounts::add_graph(schedule.plan.standing);
    if (schedule.plan.standing != Standing::small && schedule.plan.standing != Standing::compiled)
      last_standing_ = schedule.plan.standing;
    if (is_done && count == selected) break;
  }
  raise_unreported(lock);
  if (verification) {
    const Unlocked unlocked(lock);
    verification();
  }
  if (const std::optional<std::string> warning = watcher_->take_warning()) {
    TORCH_WARN(*warning);
  }
}

std::optional<Hash> Runtime::sync(bool identify) {
  Capture::forbid("calls sync()");
  const accounts::Stopping stopping(Cause::sync);
  Lock lock = this->lock();
  std::optional<Hash> identity;
  if (identify) {
    is_inspected_ = true;
    settle(lock);
    const trace::Graph graph = tape_.select({trace::this_thread()}, {});
    if (!graph.nodes.empty()) identity = graph.identity();
  }
  cut(lock, {Cause::sync});
  await_doubts(lock);
  return identity;
}

void Runtime::await_doubts(Lock& lock) {
  static Counter& waits = Counter::named("AwaitedStep");
  if (!in_flight_ ||
      (in_flight_->doubter() != trace::this_thread() && in_flight_->new_bytes() <= safe_bytes_)) {
    return;
  }
  waits.add();
  settle(lock);
  raise_unreported(lock);
}

bool Runtime::has_doubts() {
  const Lock lock = this->lock();
  const trace::ThreadId thread = trace::this_thread();
  return (in_flight_ && in_flight_->doubter() == thread) || failures_.has_one_for(thread) ||
         backlog_.has_doubts() ||
         std::ranges::any_of(tape_.nodes(), [&](const std::unique_ptr<trace::Node>& node) {
           return node->in_doubt && node->thread == thread;
         });
}

void Runtime::resolve_doubts() {
  if (Capture::current() != nullptr || thread_mode().full_graph) return;
  Lock lock = this->lock();
  cut(lock, {Cause::update_in_doubt});
  await_doubts(lock);
}

void Runtime::wind_up(bool runs_doubts) {
  Lock lock = this->lock();
  settle(lock);
  if (runs_doubts && std::ranges::any_of(tape_.nodes(), &trace::Node::in_doubt)) {
    thread_mode() = {};
    cut(lock, {Cause::exit});
    settle(lock);
  }
  failures_.raise_any();
}

void Runtime::wait() {
  Lock lock = this->lock();
  settle(lock);
  raise_unreported(lock);
}

trace::CellPtr Runtime::compute(Lock& lock, trace::Slot& slot, const Occasion& occasion) {
  Capture::forbid("reads a tensor's value");
  trace::CellPtr cell = slot.cell;
  const bool is_of_this_stretch =
      cell->state == Cell::State::pending || cell->turn > turns_before_cut_;
  if (is_of_this_stretch && head_start_.was_taken()) cut(lock, occasion);
  settle(lock);
  while (cell->state == Cell::State::pending) {
    if (!away_.empty() && is_away(cell->producer->thread)) {
      await_return(lock);
      settle(lock);
      continue;
    }
    const Clock::time_point start = Clock::now();
    const int64_t op_count = trace::op_count(tape_.nodes());
    if (op_count == 0) bug("a pending value has no node");
    Cell* const wanted = cell.get();
    cut(lock, occasion, {&wanted, 1});
    watcher_->read_took(Clock::now() - start, op_count);
    settle(lock);
  }
  raise_unreported(lock);
  if (cell->state == Cell::State::failed) raise(lock, *cell);
  return cell;
}

HostContents Runtime::read(trace::Slot& slot, const Occasion& occasion) {
  const accounts::Stopping stopping(occasion.cause, occasion.op);
  Lock lock = this->lock();
  const trace::CellPtr cell = compute(lock, slot, occasion);
  const accounts::Doing doing(accounts::Activity::copying);
  return {cell, on_host(*cell)};
}

bool Runtime::may_need_value(const trace::Slot& slot) {
  const Lock lock = this->lock();
  return slot.cell->has_value() && (in_flight_ || backlog_.is_open() || !tape_.nodes().empty() ||
                                    !away_.empty() || !failures_.empty());
}

void Runtime::upload(trace::Slot& slot, trace::LayoutPtr layout, c10::Storage contents) {
  if (Backend::get().is_partitioned()) {
    const Lock lock = this->lock();
    layout = keeping_split(std::move(layout), *slot.cell);
  }
  const int64_t bytes = layout->bytes;
  auto cell = c10::make_intrusive<Cell>(std::move(layout), Cell::State::ready, trace::tick());
  cell->host = std::move(contents);
  Executor::current().receive(*cell, device_);
  charge(*cell, ledger_);
  const Lock lock = this->lock();
  slot.cell = std::move(cell);
  steps_.uploaded(bytes);
}

trace::CellPtr Runtime::latest_result() {
  if (Capture::current() != nullptr) return nullptr;
  const Lock lock = this->lock();
  for (const std::unique_ptr<trace::Node>& node : std::views::reverse(tape_.nodes())) {
    if (node->thread != trace::this_thread()) continue;
    for (const trace::CellPtr& result : node->results) {
      if (result) return result;
    }
  }
  return nullptr;
}

void Runtime::take_all_devices() {
  if (Backend::get().is_partitioned()) return;
  Lock lock = this->lock();
  cut(lock, {Cause::too_much_pending});  // which covers all threads
  while (!away_.empty()) await_return(lock);
  settle(lock);
  signatures_.clear();  // some count on host calls
  Backend::partition();
}

void Runtime::inspect(const std::vector<trace::Slot*>& slots,
                      const std::function<void(const trace::Graph&)>& look) {
  Capture::forbid("looks at the pending graph");
  Lock lock = this->lock();
  while (!away_.empty()) await_return(lock);
  is_inspected_ = true;
  if (head_start_.was_taken()) {
    TORCH_WARN(
        "The start of this graph has already run, as it has come several times and was not "
        "compiled. From the next one on, graphs stay whole until they are cut.");
    settle(lock);
  }
  tape_.put_back(trace::unfold(tape_.take_all()));
  std::vector<Cell*> cells;
  for (const trace::Slot* slot : slots) {
    if (slot->cell->state == Cell::State::failed) raise(lock, *slot->cell);
    cells.push_back(slot->cell.get());
  }
  look(cells.empty() ? tape_.select({trace::this_thread()}, {}) : tape_.ancestors(cells));
}

}  // namespace lazuli::run
