// What SPMD adds to a program. A storage keeps the sharding that it was marked with, or else the
// one that it has on the devices. For a new storage, Shardy chooses.
#pragma once

#include "hlo/builder.h"
#include "trace/shards.h"
#include "trace/tape.h"

namespace lazuli::compile {

/// How a program's outputs lie on the devices.
struct Placement {
  std::vector<trace::Shards> outputs;  // without buffers; a sharding is null while it is open
  hlo::Ints ranks;                     // of the outputs
  std::vector<hlo::Mesh> meshes;       // all that the program names

  /// Fills in what the compiler chose.
  Placement settled(const pjrt::Executable& executable) const;
  /// Takes one output's buffers out of a launch's results, `count` for each device.
  std::shared_ptr<const trace::Shards> shards_of(size_t output, std::span<pjrt::BufferPtr> results,
                                                 size_t count) const;
};

/// What a program depends on beyond the graph's identity.
Hash placement_hash(const trace::Graph& graph);

/// Follows the code generator through one graph.
class Partitioner {
 public:
  Partitioner(const trace::Graph& graph, int64_t device_count);

  /// `heir` is the output that holds the storage's last value, or negative.
  hlo::Value parameter(const trace::Cell& input, const hlo::Type& type,
                       std::vector<hlo::Attribute> attributes, int64_t heir);
  /// Called before each node.
  void enter(const trace::Node& node, hlo::Values& storages);
  /// Called for each of its checks. Manual shards fail one by one, so each device gets the flag and
  /// the details of the first that did.
  void share_check(hlo::Value& flag, hlo::Values& details) const;
  /// Called for each of its results.
  hlo::Value define(const trace::Cell& cell, hlo::Value value);
  /// Results beyond the graph's outputs go to each device whole.
  void set_results(hlo::Values results);

  const Placement& placement() const { return placement_; }

 private:
  void note_mesh(const hlo::Sharding& sharding);

  const trace::Graph& graph_;
  int64_t device_count_;
  Placement placement_;
  std::vector<bool> is_manual_;  // for each value
  bool results_are_manual_ = false;
};

}  // namespace lazuli::compile
