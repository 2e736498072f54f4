#pragma once

#include <c10/util/SmallVector.h>

#include <memory>

#include "trace/cell.h"
#include "trace/signature.h"

namespace lazuli::trace {

/// Unlike the system's, it is never given to another thread.
enum class ThreadId : uint64_t { none };

ThreadId this_thread();

/// One recorded call.
struct Node : Pooled {
  SignaturePtr signature;
  c10::SmallVector<CellPtr, 3> inputs;
  /// The new tensors (null where undefined), then the storages' values after the writes.
  c10::SmallVector<CellPtr, 2> results;
  c10::SmallVector<int64_t, 3> offsets;  // of the operands
  c10::SmallVector<Literal, 2> numbers;
  uint64_t time = 0;
  ThreadId thread{};
  bool in_doubt = false;                  // it may fail on its values, for all that the host knows
  const std::string* location = nullptr;  // the user's line, if locations are kept

  /// The result of the signature's `i`th write.
  const CellPtr& written(size_t i) const { return results[signature->results.size() + i]; }
};

using Nodes = std::vector<std::unique_ptr<Node>>;

template <class Pointers>
int64_t op_count(const Pointers& nodes) {
  int64_t count = 0;
  for (const auto& node : nodes) count += node->signature->op_count;
  return count;
}

}  // namespace lazuli::trace
