#pragma once

#include "base/lru.h"
#include "trace/tape.h"

namespace lazuli::run {

/// Finds the steps of which only a fringe changes shape, as in decoding, where the list of tokens
/// grows before and after a model that stays the same. Cut off from that fringe, the core repeats.
class FringeFinder {
 public:
  /// How many nodes to run now: the leading fringe, or else the core, or else all.
  size_t first_part(const trace::Graph& graph);

 private:
  struct Outline {
    std::vector<uint64_t> signatures;  // at the last sighting
    size_t first_part = 0;
    int64_t repeats = 0;
  };

  Lru<Outline> outlines_{64};
};

}  // namespace lazuli::run
