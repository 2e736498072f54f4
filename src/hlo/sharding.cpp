#include "hlo/sharding.h"

#include <algorithm>
#include <map>
#include <ranges>

namespace lazuli::hlo {
namespace {

/// The row-major coordinates of `device` in an array of `devices` whose first axes have `sizes`.
Ints coordinates(int64_t device, const Ints& devices, const Ints& sizes) {
  int64_t position = std::ranges::find(devices, device) - devices.begin();
  position /= std::ssize(devices) / product(sizes);
  Ints found(sizes.size());
  for (int64_t i = std::ssize(sizes) - 1; i >= 0; --i) {
    found[i] = position % sizes[i];
    position /= sizes[i];
  }
  return found;
}

std::string axis_names(const Ints& axes) {
  std::vector<std::string> names;
  for (const int64_t axis : axes) names.push_back(text("\"m", axis, '"'));
  return text('{', names, '}');
}

}  // namespace

Sharding::Sharding(const Ints& mesh_shape, Ints devices, const std::vector<Ints>& axes) {
  std::vector<Ints> factors;  // the prime axes that each given axis becomes
  for (int64_t size : mesh_shape) {
    Ints& own = factors.emplace_back();
    for (int64_t prime = 2; size > 1; ++prime) {
      for (; size % prime == 0; size /= prime) {
        own.push_back(std::ssize(mesh_.sizes));
        mesh_.sizes.push_back(prime);
      }
    }
  }
  mesh_.devices = std::move(devices);
  for (const Ints& given : axes) {
    Ints& own = axes_.emplace_back();
    for (const int64_t axis : given) own = joined(own, factors.at(axis));
  }
  if (product(counts()) == 1) mesh_ = {};
}

Sharding Sharding::from_tiles(const Ints& counts, const Ints& devices,
                              const std::vector<Mesh>& meshes) {
  const auto tile_of = [&](int64_t device) { return coordinates(device, devices, counts); };
  std::vector<Ints> own_axes;
  for (int64_t i = 0; i < std::ssize(counts); ++i) own_axes.push_back({i});
  Sharding own(joined(counts, {std::ssize(devices) / product(counts)}), devices, own_axes);
  if (!own.is_split()) return own;
  for (const Mesh& mesh : meshes) {
    // One step along an axis shows which dimension it splits, and how coarsely.
    std::vector<std::map<int64_t, int64_t, std::greater<>>> axis_by_step(counts.size());
    int64_t stride = std::ssize(mesh.devices);
    for (int64_t axis = 0; axis < std::ssize(mesh.sizes); ++axis) {
      const Ints tile = tile_of(mesh.devices[stride /= mesh.sizes[axis]]);
      const auto moved = std::ranges::find_if(tile, [](int64_t index) { return index > 0; });
      if (moved != tile.end()) axis_by_step[moved - tile.begin()][*moved] = axis;
    }
    std::vector<Ints> axes;
    for (const auto& found : axis_by_step) {
      const auto in_order = std::views::values(found);
      axes.emplace_back(in_order.begin(), in_order.end());
    }
    Sharding guess(mesh, std::move(axes));
    const auto agrees = [&](int64_t device) { return guess.tile(device) == tile_of(device); };
    if (std::ranges::all_of(devices, agrees)) return guess;
  }
  return own;
}

Ints Sharding::counts() const {
  Ints counts;
  for (const Ints& axes : axes_) counts.push_back(product(pick(mesh_.sizes, axes)));
  return counts;
}

Ints Sharding::tile(int64_t device) const {
  Ints tile(axes_.size());
  if (!is_split()) return tile;
  const Ints place = coordinates(device, mesh_.devices, mesh_.sizes);
  for (size_t i = 0; i < tile.size(); ++i) {
    for (const int64_t axis : axes_[i]) tile[i] = tile[i] * mesh_.sizes[axis] + place[axis];
  }
  return tile;
}

Ints Sharding::shard_sizes(const Ints& sizes) const {
  Ints result = counts();
  std::ranges::transform(sizes, result, result.begin(),
                         [](int64_t size, int64_t count) { return (size + count - 1) / count; });
  return result;
}

Ints Sharding::padded_sizes(const Ints& sizes) const {
  Ints result = shard_sizes(sizes);
  std::ranges::transform(result, counts(), result.begin(), std::multiplies());
  return result;
}

Sharding Sharding::transposed(const Ints& permutation) const {
  return {mesh_, pick(axes_, permutation)};
}

std::string Sharding::mlir() const {
  std::vector<std::string> sizes;
  for (const int64_t size : mesh_.sizes) sizes.push_back(text("\"m", sizes.size(), "\"=", size));
  std::vector<std::string> dimensions(axes_.size());
  std::ranges::transform(axes_, dimensions.begin(), axis_names);
  const std::string order =
      std::ranges::is_sorted(mesh_.devices) ? "" : text(", device_ids=[", mesh_.devices, ']');
  return text("<mesh<[", sizes, ']', order, ">, [", dimensions, "]>");
}

Attribute Sharding::attribute() const { return {"sdy.sharding", "#sdy.sharding" + mlir()}; }

Hash Sharding::hash() const {
  Hash hash;
  const auto add = [&](const Ints& numbers) {
    hash.add(numbers.size());
    for (const int64_t number : numbers) hash.add(number);
  };
  add(mesh_.sizes);
  add(mesh_.devices);
  std::ranges::for_each(axes_, add);
  return hash;
}

Value constrain(Value x, const Sharding& sharding) {
  return emit("sdy.sharding_constraint", {x}, x.type(),
              {{"sharding", "#sdy.sharding" + sharding.mlir()}});
}

Value Sharding::reinterpret(Value x, const Sharding& from, const Sharding& to,
                            const Ints& local_sizes, const Ints& result_sizes) const {
  if (!is_split()) return x;
  const auto listed = [](const Sharding& one) {
    return text("#sdy.sharding_per_value<[", one.mlir(), "]>");
  };
  const std::string all_axes = axis_names(range(std::ssize(mesh_.sizes)));
  return emit({.opcode = "sdy.manual_computation",
               .operands = {x},
               .types = {{x.dtype(), shape_of(result_sizes)}},
               .attributes = {{"in_shardings", listed(from)},
                              {"out_shardings", listed(to)},
                              {"manual_axes", text("#sdy<manual_axes", all_axes, '>')}},
               .regions = {region({{x.dtype(), shape_of(local_sizes)}},
                                  [](const Values& shards) { return shards; })}})[0];
}

Value own_shard(Value x, const Sharding& sharding) {
  const Ints sizes = sharding.shard_sizes(fixed(x.shape()));
  const Sharding whole(sharding.mesh_, std::vector<Ints>(x.rank()));
  return sharding.reinterpret(x, sharding, whole, sizes, sizes);
}

Value join_shards(Value shard, const Sharding& sharding) {
  const Ints sizes = fixed(shard.shape());
  Ints all = sharding.counts();
  std::ranges::transform(all, sizes, all.begin(), std::multiplies());
  const Sharding whole(sharding.mesh_, std::vector<Ints>(shard.rank()));
  return sharding.reinterpret(shard, whole, sharding, sizes, all);
}

}  // namespace lazuli::hlo
