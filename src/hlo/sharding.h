// How an array is split over devices, and the instructions of Shardy, XLA's partitioner.
#pragma once

#include <memory>

#include "base/hash.h"
#include "hlo/value.h"

namespace lazuli::hlo {

/// Devices as an array. Each axis has a prime size, so that meshes of shape (4,) and (2, 2) are one
/// mesh to Shardy, which propagates nothing from one mesh to another.
struct Mesh {
  Ints sizes;
  Ints devices;  // row-major
  bool operator==(const Mesh&) const = default;
};

/// Where a dimension does not divide, the last shards are padded.
class Sharding {
 public:
  /// Each device holds all of the array.
  explicit Sharding(int64_t rank) : axes_(rank) {}
  /// `axes` lists, for each dimension, the axes of the mesh that split it, outermost first.
  Sharding(const Ints& mesh_shape, Ints devices, const std::vector<Ints>& axes);
  /// From XLA's own form: `devices` is an array of shape `counts`, with one more axis for copies.
  /// The result uses the first of `meshes` that can express it, or else a mesh of its own.
  static Sharding from_tiles(const Ints& counts, const Ints& devices,
                             const std::vector<Mesh>& meshes);

  bool is_split() const { return !mesh_.sizes.empty(); }
  const Mesh& mesh() const { return mesh_; }
  /// The number of shards along each dimension.
  Ints counts() const;
  /// Which of those `device` holds.
  Ints tile(int64_t device) const;
  Ints shard_sizes(const Ints& sizes) const;
  Ints padded_sizes(const Ints& sizes) const;
  /// For the array whose dimension `i` is dimension `permutation[i]` of this one.
  Sharding transposed(const Ints& permutation) const;

  /// The attribute of a parameter or a result.
  Attribute attribute() const;
  Hash hash() const;

  friend Value constrain(Value x, const Sharding& sharding);
  friend Value own_shard(Value x, const Sharding& sharding);
  friend Value join_shards(Value shard, const Sharding& sharding);

 private:
  Sharding(Mesh mesh, std::vector<Ints> axes) : mesh_(std::move(mesh)), axes_(std::move(axes)) {}

  std::string mlir() const;
  Value reinterpret(Value x, const Sharding& from, const Sharding& to, const Ints& local_sizes,
                    const Ints& result_sizes) const;

  Mesh mesh_;
  std::vector<Ints> axes_;
};

using ShardingPtr = std::shared_ptr<const Sharding>;

/// The same value, split as `sharding` says.
Value constrain(Value x, const Sharding& sharding);

/// On each device, its shard of `x`. The partitioner takes the result to be the same everywhere, so
/// ops on it stay local as long as their operands and results are constrained not to be split.
Value own_shard(Value x, const Sharding& sharding);
/// The inverse of `own_shard`.
Value join_shards(Value shard, const Sharding& sharding);

}  // namespace lazuli::hlo
