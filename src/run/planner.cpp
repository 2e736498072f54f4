#include "run/planner.h"

#include <algorithm>

#include "compile/backend.h"
#include "compile/partitioner.h"
#include "run/executor.h"
#include "trace/function.h"

namespace lazuli::run {
namespace {

// A compilation takes at least 30 ms, and a launch as long as interpreting a handful of small ops.
constexpr int64_t fewest_ops = 8;
constexpr size_t many_nodes = 24;
constexpr int64_t many_bytes = 4 << 20;
constexpr int64_t sightings_when_large = 3;
constexpr int64_t sightings_when_small = 200;

bool is_large(const trace::Graph& graph) {
  if (std::cmp_greater_equal(graph.op_count(), many_nodes)) return true;
  size_t ops = 0;
  int64_t bytes = 0;
  for (const trace::Node* node : graph.nodes) {
    ops += std::max<size_t>(node->signature->writes.size(), 1);  // a foreach op is many
    if (trace::calls_function(*node->signature)) return true;
    bytes += std::min(node->signature->bytes_moved, many_bytes);
  }
  return ops >= many_nodes || bytes >= many_bytes;
}

Tier chosen_tier() {
  return Executor::current().interprets() ? Backend::get().settings.tier : Tier::compiled;
}

}  // namespace

size_t Planner::first_part(const trace::Graph& graph) {
  return chosen_tier() == Tier::automatic ? fringes_.first_part(graph) : graph.nodes.size();
}

bool Planner::has_earned_compilation(const trace::Graph& graph, History& history) {
  if (history.compiled) return true;
  const int64_t usual = is_large(graph) ? sightings_when_large : sightings_when_small;
  if (++history.sightings < usual) return false;
  int& other_shapes = shapes_compiled_[graph.outline()];
  if (history.sightings < usual << other_shapes) return false;
  ++other_shapes;
  return history.compiled = true;
}

Hash Planner::note_offsets(const trace::Graph& graph, Hash key, History& history) {
  size_t position = 0;
  for (const trace::Node* node : graph.nodes) {
    for (size_t i = 0; i < node->offsets.size(); ++i, ++position) {
      const int64_t offset = node->offsets[i];
      if (position == history.offsets.size()) history.offsets.push_back(offset);
      if (history.offsets[position] == offset) {
        if (offset != 0) key.add(Hash(position, offset));
      } else {
        history.offsets[position] = -1;
        history.moving.resize(history.offsets.size());
        history.moving[position] = true;
        const trace::Signature::Operand& operand = node->signature->operands[i];
        const int64_t bytes = node->signature->inputs[operand.input]->bytes;
        key.add(Hash(position, -1 - lower::access_kind(bytes, operand.view, offset)));
      }
    }
  }
  return key;
}

Plan Planner::plan(const trace::Graph& graph) {
  const Tier tier = chosen_tier();
  if (tier == Tier::interpreted) return {};
  if (tier == Tier::automatic && graph.op_count() < fewest_ops && !is_large(graph)) return {};
  Hash identity = graph.identity();
  if (Backend::get().is_partitioned()) identity.add(compile::placement_hash(graph));
  History& history = histories_[identity];
  const Hash key = note_offsets(graph, identity, history);
  return {tier == Tier::compiled || has_earned_compilation(graph, history), key, history.moving};
}

}  // namespace lazuli::run
