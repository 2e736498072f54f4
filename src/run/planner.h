#pragma once

#include "base/lru.h"
#include "run/cause.h"
#include "run/fringes.h"
#include "run/padding/padder.h"
#include "run/regions.h"

namespace lazuli::run {

/// How far a graph has come.
enum class Stage : uint8_t {
  interpret,
  prepare,  // interpret it, and start its compilation
  launch,
};

struct Plan {
  bool compile = false;
  Hash key;                  // of the program
  std::vector<bool> moving;  // as `generate` takes it
  std::optional<Padded> padded;
  Standing standing = Standing::compiled;
};

struct Schedule {
  Stage stage = Stage::interpret;
  std::vector<Region> regions;  // if it is more than one program
  Plan plan;                    // otherwise
  /// How many more times it is sure to be interpreted, once that is known.
  std::optional<int64_t> interpreted_runs;
};

/// Chooses between the tiers, from the graphs seen so far and nothing else, so that a program gives
/// the same bits whatever the clock and the disk cache say.
class Planner {
 public:
  /// How many of the graph's nodes to plan and run before the rest.
  size_t first_part(const trace::Graph& graph);
  /// Counts as one more sighting of the graph, beside those that the planner has `missed`.
  Schedule schedule(const trace::Graph& graph, Cause cause, bool may_divide, int64_t missed,
                    Compiles compiles);
  /// The program for one of a schedule's regions.
  Plan plan(const trace::Graph& region, Stage stage);
  void give_up(const Padded& padded) { padder_.give_up(padded); }

 private:
  static constexpr int64_t never = std::numeric_limits<int64_t>::max();

  struct History {
    int64_t sightings = 0;
    bool has_estimate = false;
    bool is_prepared = false;
    int64_t prepare_at = never, launch_at = never;  // in sightings
    int64_t rivals = 0;  // other shapes of the same ops that it knows to have been compiled
    std::vector<Region> regions;
    Offsets offsets;
    bool has_own_program = false;  // where the others of its family may be padded
  };

  static constexpr size_t remembered = 4096;

  Stage advance(const trace::Graph& graph, Cause cause, int64_t missed, History& history);
  Schedule for_device(const trace::Graph& graph, Cause cause, Compiles compiles);

  FringeFinder fringes_;
  Padder padder_;
  Lru<History> histories_{remembered};
  Lru<int64_t> shapes_compiled_{remembered};  // by outline
};

}  // namespace lazuli::run
