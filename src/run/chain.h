// Large pointwise ops that follow each other run together, a stretch of elements at a time. So an
// optimizer passes over memory once, and a result that nobody else reads never leaves the cache.
#pragma once

#include <unordered_map>

#include "cpu/kernels/loop.h"
#include "run/accounts.h"
#include "trace/node.h"

namespace lazuli::run {

/// The loops of some nodes whose results count as ready, but are not before `run`.
class Chain {
 public:
  static bool takes(const trace::Node& node);

  /// In place of `follow_recipe`. If it throws, the node has not been added.
  void add(const trace::Node& node, c10::ArrayRef<c10::Storage> storages,
           c10::SmallVectorImpl<c10::Storage>& results);
  void run() {
    if (!links_.empty()) run_links();
  }

 private:
  /// How the loops so far use one storage.
  struct Use {
    c10::Storage storage;
    std::byte* start = nullptr;
    int64_t count = 0, bytes = 0;
    bool is_mixed = false;  // some use other elements than these
    bool is_written = false;
    bool is_new = false;
    size_t link = 0;    // the first that uses it
    int64_t room = -1;  // where a stretch of it lies, if that is all that ever exists
  };

  struct Link {
    const kernels::Loop* loop = nullptr;
    c10::SmallVector<std::byte*, 6> starts;  // of the loads, then of the stores
    c10::SmallVector<Use*, 6> uses;          // null for scalars
    size_t leader = 0;
  };

  bool may_join(const kernels::Loop& loop, c10::ArrayRef<std::byte*> places,
                c10::ArrayRef<const c10::Storage*> owners) const;
  void link(const kernels::Loop& loop, c10::ArrayRef<std::byte*> places,
            c10::ArrayRef<const c10::Storage*> owners, int64_t first_result);
  size_t leader_of(size_t link) const;
  void run_links();
  void run_group(const std::vector<const Link*>& group, const kernels::Team& team) const;

  std::vector<Link> links_;
  std::unordered_map<const c10::StorageImpl*, Use> uses_;
  std::vector<accounts::Site> calls_;
  std::vector<c10::Storage> workspaces_;
  int64_t new_bytes_ = 0;
  c10::Storage room_;  // a part for each thread
};

}  // namespace lazuli::run
