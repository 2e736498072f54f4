#pragma once

#include <span>

#include "trace/node.h"

namespace lazuli::trace {

/// The nodes that one cut runs. It points into the tape, and into the cells' notes, so it is valid
/// until the device's lock is released or the tape is walked again.
///
/// Values are numbered in the order in which they are first met (`Cell::value`).
struct Graph {
  std::vector<Node*> nodes;
  std::vector<Cell*> inputs;   // ready cells, the parameters of the program
  std::vector<Cell*> outputs;  // results that something outside the graph still holds
  int32_t value_count = 0;

  /// Equal for graphs that one program can run, if their views start at the same offsets.
  Hash identity() const;
  /// Equal for graphs with the same ops, whatever their shapes.
  Hash outline() const;
};

/// The calls that have been recorded on one device and have not run, oldest first. Only the tape
/// owns nodes, so neither walking nor freeing a long chain recurses.
class Tape {
 public:
  void append(std::unique_ptr<Node> node) { nodes_.push_back(std::move(node)); }
  const Nodes& nodes() const { return nodes_; }

  /// What a cut runs: the nodes of `thread` (of all, for the default id), and whatever they and
  /// `wanted` need. Nodes whose results nobody can see any more are dropped on the way.
  Graph select(std::thread::id thread, std::span<Cell* const> wanted);
  /// Only what `wanted` needs, with those cells as the outputs.
  Graph ancestors(std::span<Cell* const> wanted);

  /// The first `count` nodes of a selected graph, which is then no longer valid.
  Graph front(Graph graph, size_t count);

  /// Removes the graph's nodes.
  Nodes take(const Graph& graph);
  /// Returns nodes that were taken and did not run. Null entries are skipped.
  void put_back(Nodes nodes);
  Nodes take_all() { return std::exchange(nodes_, {}); }

 private:
  template <class IsRoot>
  Graph collect(std::span<Cell* const> wanted, IsRoot is_root);

  Nodes nodes_;
  uint64_t walk_ = 0;
};

}  // namespace lazuli::trace
