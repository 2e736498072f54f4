#include "trace/tape.h"

#include <algorithm>
#include <atomic>
#include <ranges>

#include "trace/op.h"

namespace lazuli::trace {
namespace {

/// A node that may fail is never dead: the CPU would have raised, read or not.
bool is_dead(const Node& node) {
  return !node.signature->may_fail && std::ranges::all_of(node.results, [](const CellPtr& cell) {
    return cell.use_count() <= 1;
  });
}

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
Graph Tape::collect(std::span<Cell* const> wanted, IsRoot is_root) {
  const uint64_t needed = ++walk_;
  for (Cell* cell : wanted) cell->walk = needed;
  const auto is_needed = [&](const CellPtr& cell) { return cell && cell->walk == needed; };
  Graph graph;
  graph.nodes.reserve(nodes_.size());
  for (std::unique_ptr<Node>& node : std::views::reverse(nodes_)) {
    if (is_dead(*node)) {
      node.reset();
    } else if (is_root(*node) || std::ranges::any_of(node->results, is_needed)) {
      for (const CellPtr& input : node->inputs) input->walk = needed;
      graph.nodes.push_back(node.get());
    }
  }
  std::erase(nodes_, nullptr);
  std::ranges::reverse(graph.nodes);
  number_values(graph, ++walk_);
  return graph;
}

Graph Tape::select(std::thread::id thread, std::span<Cell* const> wanted) {
  Graph graph = collect(wanted, [&](const Node& node) {
    return node.thread == thread || thread == std::thread::id();
  });
  find_outputs(graph);
  return graph;
}

Graph Tape::front(Graph graph, size_t count) {
  Graph part{.nodes = std::move(graph.nodes)};
  part.nodes.resize(count);
  number_values(part, ++walk_);
  find_outputs(part);
  return part;
}

Graph Tape::ancestors(std::span<Cell* const> wanted) {
  Graph graph = collect(wanted, [](const Node&) { return false; });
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

void Tape::put_back(Nodes nodes) {
  std::erase(nodes, nullptr);
  std::ranges::move(nodes_, std::back_inserter(nodes));
  nodes_ = std::move(nodes);
}

}  // namespace lazuli::trace
