#pragma once

#include "base/lru.h"
#include "run/fringes.h"
#include "trace/tape.h"

namespace lazuli::run {

struct Plan {
  bool compile = false;
  Hash key;                  // of the program
  std::vector<bool> moving;  // as `generate` takes it
};

/// Chooses between the tiers, from the graphs seen so far and nothing else, so that a program gives
/// the same bits whatever the clock and the disk cache say.
class Planner {
 public:
  /// How many of the graph's nodes to plan and run before the rest.
  size_t first_part(const trace::Graph& graph);
  /// Counts as one more sighting of the graph.
  Plan plan(const trace::Graph& graph);

 private:
  struct History {
    int64_t sightings = 0;
    bool compiled = false;
    hlo::Ints offsets;  // at the first sighting
    std::vector<bool> moving;
  };

  static constexpr size_t remembered = 4096;

  bool has_earned_compilation(const trace::Graph& graph, History& history);
  static Hash note_offsets(const trace::Graph& graph, Hash key, History& history);

  FringeFinder fringes_;
  Lru<History> histories_{remembered};
  Lru<int> shapes_compiled_{remembered};  // by outline
};

}  // namespace lazuli::run
