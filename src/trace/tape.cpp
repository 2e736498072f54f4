#include "trace/tape.h"

#include <algorithm>
#include <atomic>
#include <ranges>
#include <unordered_set>

#include "trace/op.h"

namespace lazuli::trace {
namespace {

void number_values(Graph& graph, uint64_t walk) {
  const auto meet = [&](Cell& cell) {
    cell.walk = walk;
    cell.value = graph.value_count++;
    cell.uses = 0;
  };
  for (const Node* node : graph.nodes) {
    for (const CellPtr& input : node->inputs) {
      if (input->walk != walk) {
        meet(*input);
        if (input->state == Cell::State::ready) graph.inputs.push_back(input.get());
      }
      ++input->uses;
    }
    for (const CellPtr& result : node->results) {
      if (result) meet(*result);
    }
  }
}

void find_outputs(Graph& graph) {
  for (const Node* node : graph.nodes) {
    for (const CellPtr& result : node->results) {
      if (result && std::cmp_greater(result.use_count(), 1 + result->uses))
        graph.outputs.push_back(result.get());
    }
  }
}

}  // namespace

bool is_dead(const Node& node) {
  return !node.signature->may_fail && std::ranges::all_of(node.results, [](const CellPtr& cell) {
    return cell.use_count() <= 1;
  });
}

uint64_t tick() {
  static std::atomic<uint64_t> clock = 1;
  return clock.fetch_add(1, std::memory_order_relaxed);
}

Hash Graph::identity() const {
  Hash hash;
  for (const Node* node : nodes) {
    hash.add(node->signature->hash);
    for (const CellPtr& input : node->inputs) {
      hash.add(2 * input->value + static_cast<int>(input->has_value()));
    }
  }
  for (const Cell* output : outputs) hash.add(output->value);
  return hash;
}

Hash Graph::outline() const {
  Hash hash;
  for (const Node* node : nodes) hash.add(node->signature->op->hash);
  return hash;
}

template <class IsRoot>
Graph Tape::collect(std::span<Cell* const> wanted, IsRoot is_root, bool in_order) {
  const uint64_t needed = ++walk_;
  for (Cell* cell : wanted) cell->walk = needed;
  const auto is_needed = [&](const CellPtr& cell) { return cell && cell->walk == needed; };
  Graph graph;
  graph.nodes.reserve(nodes_.size());
  std::unordered_set<ThreadId> threads;  // that have a later node in the graph
  ThreadId latest = ThreadId::none;      // one of those, to save looking
  for (std::unique_ptr<Node>& node : std::views::reverse(nodes_)) {
    if (is_dead(*node)) {
      node.reset();
    } else if (node->thread == latest || is_root(*node) || threads.contains(node->thread) ||
               std::ranges::any_of(node->results, is_needed)) {
      if (in_order && node->thread != latest) threads.insert(latest = node->thread);
      for (const CellPtr& input : node->inputs) input->walk = needed;
      graph.nodes.push_back(node.get());
    }
  }
  std::erase(nodes_, nullptr);
  std::ranges::reverse(graph.nodes);
  number_values(graph, ++walk_);
  return graph;
}

Graph Tape::select(const Roots& roots, std::span<Cell* const> wanted) {
  const auto is_root = [&](const Node& node) {
    if (roots.doubts_before != 0) return node.in_doubt && node.time < roots.doubts_before;
    return node.thread == roots.thread || roots.thread == ThreadId::none;
  };
  Graph graph = collect(wanted, is_root, true);
  find_outputs(graph);
  return graph;
}

Graph Tape::graph_of(std::vector<Node*> nodes) {
  Graph graph{.nodes = std::move(nodes)};
  number_values(graph, ++walk_);
  find_outputs(graph);
  return graph;
}

Graph Tape::front(Graph graph, size_t count) {
  graph.nodes.resize(count);
  return graph_of(std::move(graph.nodes));
}

std::optional<Graph> Tape::part(std::span<const uint64_t> times) {
  const uint64_t produced = ++walk_;
  const auto is_missing = [&](const CellPtr& cell) {
    return cell->state == Cell::State::pending && cell->walk != produced;
  };
  std::vector<Node*> nodes;
  nodes.reserve(times.size());
  for (const std::unique_ptr<Node>& node : nodes_) {
    if (node->time != times[nodes.size()]) continue;
    if (std::ranges::any_of(node->inputs, is_missing)) break;
    for (const CellPtr& result : node->results) {
      if (result) result->walk = produced;
    }
    nodes.push_back(node.get());
    if (nodes.size() == times.size()) return graph_of(std::move(nodes));
  }
  return std::nullopt;
}

std::optional<Graph> Tape::up_to_other_threads(const Graph& graph) {
  const auto risky = std::ranges::find_if(graph.nodes, [](const Node* node) {
    return node->signature->may_fail || !node->signature->functions.empty();  // Ctrl-C ends loops
  });
  const auto is_own = [&](const Node* node) { return node->thread == (*risky)->thread; };
  if (std::all_of(risky, graph.nodes.end(), is_own)) return std::nullopt;
  const uint64_t left_out = ++walk_;
  const auto is_left_out = [&](const CellPtr& cell) { return cell->walk == left_out; };
  std::vector<Node*> part(graph.nodes.begin(), risky);
  for (Node* node : std::span(risky, graph.nodes.end())) {
    if (is_own(node)) {
      if (std::ranges::any_of(node->inputs, is_left_out)) break;
      part.push_back(node);
      continue;
    }
    for (const CellPtr& result : node->results) {
      if (result) result->walk = left_out;
    }
  }
  return graph_of(std::move(part));
}

Graph Tape::ancestors(std::span<Cell* const> wanted) {
  Graph graph = collect(wanted, [](const Node&) { return false; }, false);
  for (Cell* cell : wanted) {
    if (cell->walk != walk_) {
      cell->walk = walk_;
      cell->value = graph.value_count++;
      if (cell->state == Cell::State::ready) graph.inputs.push_back(cell);
    }
    graph.outputs.push_back(cell);
  }
  return graph;
}

Nodes Tape::take(const Graph& graph) {
  if (graph.nodes.size() == nodes_.size()) return take_all();
  Nodes taken;
  for (std::unique_ptr<Node>& node : nodes_) {
    if (taken.size() < graph.nodes.size() && node.get() == graph.nodes[taken.size()]) {
      taken.push_back(std::move(node));
    }
  }
  std::erase(nodes_, nullptr);
  return taken;
}

Nodes Tape::take_first(size_t count) {
  const auto end = nodes_.begin() + static_cast<ptrdiff_t>(count);
  Nodes taken(std::make_move_iterator(nodes_.begin()), std::make_move_iterator(end));
  nodes_.erase(nodes_.begin(), end);
  return taken;
}

void Tape::put_back(Nodes nodes) {
  std::erase(nodes, nullptr);
  std::ranges::move(nodes_, std::back_inserter(nodes));
  nodes_ = std::move(nodes);
}

}  // namespace lazuli::trace
