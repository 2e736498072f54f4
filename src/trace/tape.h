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

  /// More than the nodes, if some are folded.
  int64_t op_count() const { return trace::op_count(nodes); }
  /// Equal for graphs that one program can run, if their views start at the same offsets.
  Hash identity() const;
  /// Equal for graphs with the same ops, whatever their shapes.
  Hash outline() const;
};

/// Whether nobody can see its results. A node that may fail is never dead: the CPU would have
/// raised, read or not.
bool is_dead(const Node& node);

/// The nodes that a cut is for. By default, all.
struct Roots {
  ThreadId thread = ThreadId::none;  // only this one's
  uint64_t doubts_before = 0;        // if not 0: only those in doubt, up to this time
};

/// The calls that have been recorded on one device and have not run, oldest first. Only the tape
/// owns nodes, so neither walking nor freeing a long chain recurses.
class Tape {
 public:
  void append(std::unique_ptr<Node> node) { nodes_.push_back(std::move(node)); }
  const Nodes& nodes() const { return nodes_; }

  /// What a cut runs: the `roots`, and whatever they and `wanted` need. Each thread's nodes run in
  /// their order. Nodes whose results nobody can see any more are dropped on the way.
  Graph select(const Roots& roots, std::span<Cell* const> wanted);
  /// Only what `wanted` needs, with those cells as the outputs.
  Graph ancestors(std::span<Cell* const> wanted);

  /// The first `count` nodes of a selected graph, which is then no longer valid.
  Graph front(Graph graph, size_t count);
  /// The nodes that were recorded at these times. Null if one has left the tape, or needs a pending
  /// value from another node.
  std::optional<Graph> part(std::span<const uint64_t> times);
  /// The part of a selected graph that can run first, if a failure is to hold back the writes of
  /// its own thread only. Null if that is all of it; otherwise the graph is no longer valid.
  std::optional<Graph> up_to_other_threads(const Graph& graph);

  /// Removes the graph's nodes.
  Nodes take(const Graph& graph);
  /// Returns nodes that were taken and did not run. Null entries are skipped.
  void put_back(Nodes nodes);
  Nodes take_first(size_t count);
  Nodes take_all() { return std::exchange(nodes_, {}); }

 private:
  template <class IsRoot>
  Graph collect(std::span<Cell* const> wanted, IsRoot is_root, bool in_order);
  Graph graph_of(std::vector<Node*> nodes);

  Nodes nodes_;
  uint64_t walk_ = 0;
};

}  // namespace lazuli::trace
