#include "run/planner.h"

#include <algorithm>
#include <cmath>

#include "compile/backend.h"
#include "compile/narrowing.h"
#include "compile/partitioner.h"
#include "run/estimates.h"
#include "run/executor.h"
#include "trace/function.h"

namespace lazuli::run {
namespace {

/// How long a loop on the device runs cannot be told from its graph, and it is mostly long.
bool has_loop(const trace::Graph& graph) {
  return std::ranges::any_of(
      graph.nodes, [](const trace::Node* node) { return !node->signature->functions.empty(); });
}

/// Such a graph is not even remembered: a launch would take longer.
bool is_trifle(const trace::Graph& graph) {
  constexpr int64_t fewest_ops = 16;
  constexpr int64_t few_bytes = 64 << 10;
  return graph.op_count() < fewest_ops && !has_loop(graph) &&
         std::ranges::all_of(
             graph.nodes,
             [](const trace::Node* node) { return node->signature->bytes_moved < few_bytes; });
}

int64_t runs_to_cover(double total, double each) {
  return static_cast<int64_t>(std::min(std::ceil(total / each), 1e15));
}

bool can_gain(const Estimate& costs) {
  return costs.is_within_limits && costs.gain > costs.step / 50;
}

Schedule interpreted(Standing standing, std::optional<int64_t> runs = {}) {
  return {.plan = {.standing = standing}, .interpreted_runs = runs};
}

Tier chosen_tier() {
  return Executor::current().interprets() ? Backend::get().settings.tier : Tier::compiled;
}

}  // namespace

size_t Planner::first_part(const trace::Graph& graph) {
  return chosen_tier() == Tier::automatic ? fringes_.first_part(graph) : graph.nodes.size();
}

// The compilation starts once as much as it costs has been forgone, and the program takes over when
// the compiler should be done. So a job that ends at any point has lost little.
Stage Planner::advance(const trace::Graph& graph, Cause cause, int64_t missed, History& history) {
  constexpr int64_t earliest = 3;
  if (history.sightings == earliest - 1 && !std::exchange(history.has_estimate, true)) {
    const Estimate costs = estimate(graph, history.regions, cause != Cause::read);
    if (has_loop(graph)) {
      history.prepare_at = history.launch_at = earliest;
    } else if (can_gain(costs)) {
      history.prepare_at = std::max(earliest, runs_to_cover(costs.compilation, costs.gain));
      history.launch_at = history.prepare_at + runs_to_cover(costs.compilation, costs.step);
    }
  }
  if (history.has_estimate && history.sightings < history.prepare_at)
    history.sightings += std::min(missed, history.prepare_at - history.sightings);
  if (history.sightings == history.prepare_at) {
    // Each other shape of the same ops doubles the wait, so lengths that vary start no storm.
    int64_t& rivals = shapes_compiled_[graph.outline()];
    const int64_t doublings = std::min<int64_t>(rivals - std::exchange(history.rivals, rivals), 12);
    const int64_t delay = (history.prepare_at << doublings) - history.prepare_at;
    history.prepare_at += delay;
    history.launch_at += delay;
    if (delay == 0) ++rivals;
  }
  if (history.sightings >= history.launch_at) return Stage::launch;
  return history.sightings == history.prepare_at ? Stage::prepare : Stage::interpret;
}

Schedule Planner::for_device(const trace::Graph& graph, Cause cause, Compiles compiles) {
  const Backend& backend = Backend::get();
  Hash identity = graph.identity();
  if (backend.is_partitioned()) identity.add(compile::placement_hash(graph));
  History& history = histories_[identity];
  const Hash key = history.offsets.note(graph, identity);
  ++history.sightings;
  if (backend.settings.tier == Tier::automatic && !backend.is_partitioned() &&
      !compile::narrows_floats() && compiles == Compiles::when_earned &&
      history.sightings <= runs_on_host(graph, cause)) {
    return interpreted(Standing::small);
  }
  const bool follows_padded = std::ranges::any_of(
      graph.inputs, [](const trace::Cell* input) { return input->room != nullptr; });
  if (backend.settings.pads_sizes && !backend.is_partitioned() &&
      (!history.has_own_program || follows_padded || compiles == Compiles::now)) {
    if (std::optional<Padded> padded = padder_.plan(graph, history.sightings, compiles))
      return {Stage::launch, {}, {true, padded->key, padded->moving, padded}};
  }
  history.has_own_program |= compiles != Compiles::never;
  return {Stage::launch, {}, {true, key, history.offsets.moving()}};
}

Schedule Planner::schedule(const trace::Graph& graph, Cause cause, bool may_divide, int64_t missed,
                           Compiles compiles) {
  if (!Executor::current().interprets()) return for_device(graph, cause, compiles);
  const Tier tier = chosen_tier();
  if (tier == Tier::interpreted || tier == Tier::direct)
    return interpreted(Standing::as_told, never);
  if (tier == Tier::automatic && is_trifle(graph)) return interpreted(Standing::small);
  const Hash identity = graph.identity();
  History& history = histories_[Hash(identity.low() + (may_divide ? 1 : 0), identity.high())];
  const Hash key = history.offsets.note(graph, identity);
  // Most graphs never come again, so the first sighting costs no more than this.
  if (may_divide && history.sightings == (tier == Tier::compiled ? 0 : 1))
    history.regions = find_regions(graph);
  if (tier == Tier::automatic && compiles != Compiles::when_earned) {
    if (compiles == Compiles::now) {
      if (may_divide) history.regions = find_regions(graph);
      history.is_prepared =
          has_loop(graph) || can_gain(estimate(graph, history.regions, cause != Cause::read));
    }
    if (!history.is_prepared) return interpreted(Standing::as_told);
    return {Stage::launch, history.regions, {true, key, history.offsets.moving()}};
  }
  ++history.sightings;
  const Stage stage =
      tier == Tier::compiled ? Stage::launch : advance(graph, cause, missed, history);
  if (stage == Stage::interpret) {
    if (!history.has_estimate) return interpreted(Standing::unfamiliar);
    return interpreted(
        history.prepare_at == never ? Standing::nothing_to_gain : Standing::not_yet_earned,
        std::max<int64_t>(history.prepare_at - history.sightings - 1, 0));
  }
  const Standing standing = stage == Stage::launch ? Standing::compiled : Standing::not_yet_earned;
  return {stage,
          history.regions,
          {stage == Stage::launch, key, history.offsets.moving(), {}, standing}};
}

Plan Planner::plan(const trace::Graph& region, Stage stage) {
  const Hash identity = region.identity();
  History& history = histories_[identity];
  const Hash key = history.offsets.note(region, identity);
  return {stage == Stage::launch, key, history.offsets.moving()};
}

}  // namespace lazuli::run
