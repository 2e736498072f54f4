#pragma once

#include <mutex>
#include <unordered_map>

#include "run/launch.h"
#include "run/observer.h"
#include "run/steps.h"

namespace lazuli::run {

/// How the calling thread wants its ops run.
struct ThreadMode {
  bool eager = false;       // cut after each op
  bool full_graph = false;  // any cut but a sync is an error
};

ThreadMode& thread_mode();

/// A storage's contents on the host. While it lives, nothing overwrites them.
struct HostContents {
  trace::CellPtr cell;
  c10::Storage storage;
};

/// One device: its pending work, and the running of it.
///
/// At most one program is in flight. The next step is recorded meanwhile, but launched only once
/// that program is known to have succeeded, so that a failure can always be undone.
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
  void append(Lock& lock, std::unique_ptr<trace::Node> node);
  /// Throws the error of a failed cell.
  [[noreturn]] void raise(const Lock&, const trace::Cell& failed);

  /// Runs what the calling thread has pending. Returns the graph's identity if `identify`.
  std::optional<Hash> sync(bool identify = false);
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
  explicit Runtime(PJRT_Device* device) : device_(device) {}

  void cut(Lock& lock, Occasion occasion, std::span<trace::Cell* const> wanted = {});
  /// Returns false if it had to wait for the compiler, so that the graph is stale.
  bool try_launch(Lock& lock, const trace::Graph& graph, const Plan& plan, const Occasion& occasion,
                  std::pair<Hash, Compilation>& awaited);
  void interpret_all(trace::Nodes nodes);
  void recover(trace::Nodes nodes, const std::exception_ptr& error);
  void settle(Lock& lock);
  void unwind(trace::Unwinding& unwinding);

  static constexpr size_t most_signatures = 1 << 16;

  PJRT_Device* device_;
  std::mutex mutex_;
  std::unordered_map<Hash, trace::SignaturePtr, Hash::Bucket> signatures_;
  trace::Tape tape_;
  Clock::time_point tracing_since_;
  StepFinder steps_;
  Planner planner_;
  Observer observer_;
  std::optional<Launch> in_flight_;
  static constexpr int64_t few_graphs = 4;
  int64_t graphs_since_launch_ = few_graphs;
  std::unordered_map<std::thread::id, std::exception_ptr> unreported_;
};

}  // namespace lazuli::run
