#pragma once

#include <condition_variable>
#include <mutex>
#include <unordered_map>

#include "run/backlog.h"
#include "run/failures.h"
#include "run/head_start.h"
#include "run/interruption.h"
#include "run/launch.h"
#include "run/steps.h"
#include "run/watcher.h"

namespace lazuli::run {

/// How the calling thread wants its ops run.
struct ThreadMode {
  bool eager = false;       // cut after each op
  bool full_graph = false;  // any cut but a sync is an error
  Compiles compiles = Compiles::when_earned;
};

ThreadMode& thread_mode();

/// A storage's contents on the host. While it lives, nothing overwrites them.
struct HostContents {
  trace::CellPtr cell;
  c10::Storage storage;
};

/// One device: its pending work, and the running of it.
///
/// While a program is in flight the next step is recorded, but launched only once that program is
/// known to have succeeded, so that a failure can always be undone. On an accelerator, a step
/// also queues behind programs that are sure to succeed.
///
/// A stretch that is going to be interpreted may instead be given a head start: its nodes go to
/// the backlog as they are recorded.
///
/// Threads interpret their own nodes side by side, as each releases the lock for a long kernel.
///
/// Members that take a Lock need it held, and may release it while they wait.
class Runtime {
 public:
  using Lock = std::unique_lock<std::mutex>;

  static Runtime& of(int index);

  Lock lock() { return Lock(mutex_); }

  trace::Signature* find_signature(const Lock&, const Hash& key) const;
  void add_signature(const Lock&, trace::SignaturePtr signature);
  /// Cuts if a step has ended unannounced, or too much is pending.
  void make_room(Lock& lock);
  /// Raises the calling thread's failure, if a cut has found one. Another thread's cut may have,
  /// and has undone only what was recorded by then, so nothing more may be recorded first.
  void raise_unreported(const Lock&);
  /// Raises instead if the node is certain to fail. If it writes, that takes the `slots` it was
  /// made for, which get their values back.
  void append(Lock& lock, std::unique_ptr<trace::Node> node,
              c10::ArrayRef<trace::Slot*> slots = {});
  /// Throws the error of a failed cell.
  [[noreturn]] void raise(const Lock&, const trace::Cell& failed);

  /// Runs what the calling thread has pending, and waits if that may fail, so that an error is
  /// raised in its own step. Returns the graph's identity if `identify`.
  std::optional<Hash> sync(bool identify = false);
  /// Whether an op that the calling thread has recorded may yet turn out to fail.
  bool has_doubts();
  /// Runs what the calling thread has pending and waits, unless the graph must not be cut.
  void resolve_doubts();
  /// At exit: waits, runs the pending ops that may fail if `runs_doubts`, and raises a failure of
  /// any thread that nobody has heard of. There may be more of those.
  void wind_up(bool runs_doubts);
  /// Waits for the program in flight, and raises what it reports.
  void wait();
  /// Runs what the storage's value needs, and waits. The cell is ready or blank.
  trace::CellPtr compute(Lock& lock, trace::Slot& slot, const Occasion& occasion = {Cause::read});
  HostContents read(trace::Slot& slot, const Occasion& occasion = {Cause::read});
  /// Whether the storage may have to get its value back, as an op that is recorded may yet fail.
  bool may_need_value(const trace::Slot& slot);
  /// Gives a storage these contents, laid out as `layout`. No failure undoes that.
  void upload(trace::Slot& slot, trace::LayoutPtr layout, c10::Storage contents);
  /// Calls `look` with the pending graph that computes the storages. Nothing is run. For no
  /// storages, it is the graph that a sync would run.
  void inspect(const std::vector<trace::Slot*>& slots,
               const std::function<void(const trace::Graph&)>& look);
  /// A result of the op that the calling thread recorded last; null if it has nothing pending.
  trace::CellPtr latest_result();
  /// Switches SPMD on: from now on, this one's programs run on all devices.
  void take_all_devices();

 private:
  explicit Runtime(int device) : device_(device) {}

  void cut(Lock& lock, Occasion occasion, std::span<trace::Cell* const> wanted = {});
  using Awaited = std::pair<Hash, compile::Compilation>;
  /// These three return false if the graph has gone stale while they waited.
  bool try_running(Lock& lock, const trace::Graph& graph, Stage stage, const Plan& plan,
                   const Occasion& occasion, Awaited& awaited);
  bool try_regions(Lock& lock, const trace::Graph& graph, const Schedule& schedule,
                   const Occasion& occasion);
  bool try_launch(Lock& lock, const trace::Graph& graph, const Plan& plan, const Occasion& occasion,
                  Awaited& awaited);
  void prepare(const trace::Graph& graph, const Plan& plan, const Occasion& occasion);
  trace::Roots roots_of(Cause cause) const;
  void await_doubts(Lock& lock);
  /// Gives the backlog all but the last few nodes, as far as it takes them.
  void hand_over(size_t held_back);
  /// Waits for the backlog, and undoes what follows from a failure in it.
  void catch_up(Lock& lock);
  void interpret_all(Lock& lock, trace::Nodes nodes);
  /// Stops early if it is time to look for signals, and says so if it has left a loop for one.
  std::optional<LoopLeft> interpret_some(Lock& lock, trace::Nodes& nodes);
  /// Whether that thread has taken nodes off the tape, and has released the lock to run one.
  bool is_away(trace::ThreadId thread) const;
  bool needs_thread_that_is_away(const trace::Graph& graph) const;
  /// Waits a while for one of them.
  void await_return(Lock& lock);
  /// Lets Python handle signals, and returns those of the nodes that are then still to run.
  trace::Nodes heed_signals(Lock& lock, trace::Nodes nodes, const std::optional<LoopLeft>& left);
  void recover(Lock& lock, trace::Nodes nodes, const std::exception_ptr& error);
  /// Waits for all that runs, and undoes what follows from a failure.
  void settle(Lock& lock);
  /// As much of that as the next launch needs.
  void clear_the_way(Lock& lock);
  /// Until no more than `left` of those that were let go are in flight.
  void await_queued(Lock& lock, size_t left);
  void unwind(trace::Unwinding& unwinding);

  static constexpr size_t most_signatures = 1 << 16;

  int device_;
  Ledger& ledger_ = Ledger::of(device_);
  std::mutex mutex_;
  std::unordered_map<Hash, trace::SignaturePtr, Hash::Bucket> signatures_;
  size_t signature_weight_ = 0;
  trace::Tape tape_;
  Clock::time_point tracing_since_;
  StepFinder steps_;
  Planner planner_;
  std::unique_ptr<Watcher> watcher_ = Watcher::make();
  std::optional<Launch> in_flight_;
  std::deque<Launch> queued_;  // before that one, and let go
  Headroom headroom_;
  HeadStart head_start_;
  Backlog backlog_{ledger_};                       // never open while a program is in flight
  uint64_t turns_before_cut_ = 0;                  // of the backlog
  Standing last_standing_ = Standing::unfamiliar;  // of a graph that could have had a head start
  bool is_inspected_ = false;
  /// A program that asks for more may be refused. None has asked for more and succeeded.
  int64_t safe_bytes_ = 64 << 20;
  Failures failures_;
  trace::ThreadId first_recorder_ = trace::ThreadId::none;
  bool is_shared_ = false;  // by several threads
  std::vector<trace::ThreadId> away_;
  std::condition_variable returned_;
};

}  // namespace lazuli::run
