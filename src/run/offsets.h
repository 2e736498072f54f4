#pragma once

#include <functional>

#include "trace/tape.h"

namespace lazuli::run {

/// Where the views of a graph that repeats have started. One that has moved becomes an input.
class Offsets {
 public:
  /// Returns `key`, with what of the offsets is compiled in. A node that `is_padded` reaches any
  /// offset in the same way.
  Hash note(const trace::Graph& graph, Hash key, const std::function<bool(size_t)>& is_padded = {});
  /// As `generate` takes it.
  const std::vector<bool>& moving() const { return moving_; }

 private:
  hlo::Ints first_;
  std::vector<bool> moving_;
};

}  // namespace lazuli::run
