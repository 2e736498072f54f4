#include "compile/partitioner.h"

#include <algorithm>

#include "hlo/reduction.h"
#include "pjrt/tiling.h"
#include "trace/op.h"

namespace lazuli::compile {

using hlo::Ints;
using hlo::Sharding;
using hlo::Value;
using trace::Cell;

namespace {

Value kept_whole(Value value) { return constrain(value, Sharding(value.rank())); }

/// Pads or crops at the end of each dimension.
Value resized(Value value, const Ints& sizes) {
  Ints growth = hlo::bounds(value.shape());
  if (growth == sizes) return value;
  const Ints zeros(sizes.size());
  if (hlo::product(sizes) < hlo::product(growth))
    return slice(value, zeros, hlo::shape_of(sizes), Ints(sizes.size(), 1));
  std::ranges::transform(sizes, growth, growth.begin(), std::minus());
  return pad(value, 0, zeros, growth);
}

}  // namespace

Placement Placement::settled(const pjrt::Executable& executable) const {
  Placement result = *this;
  if (std::ranges::all_of(outputs, [](const auto& output) { return output.sharding != nullptr; }))
    return result;
  const std::vector<pjrt::Tiling> tilings = pjrt::result_tilings(executable.compiled_module());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].sharding) continue;
    const pjrt::Tiling& tiling = tilings.at(tilings.size() == 1 ? 0 : i);
    result.outputs[i].sharding = std::make_shared<Sharding>(
        tiling.devices.empty() ? Sharding(ranks[i])
                               : Sharding::from_tiles(tiling.counts, tiling.devices, meshes));
  }
  return result;
}

std::shared_ptr<const trace::Shards> Placement::shards_of(size_t output,
                                                          std::span<pjrt::BufferPtr> results,
                                                          size_t count) const {
  auto shards = std::make_shared<trace::Shards>(outputs[output]);
  for (size_t i = output; i < results.size(); i += count)
    shards->buffers.push_back(std::move(results[i]));
  return shards;
}

Hash placement_hash(const trace::Graph& graph) {
  Hash hash;
  for (const Cell* input : graph.inputs) {
    const hlo::ShardingPtr sharding = split_of(*input);
    hash.add(sharding ? sharding->hash() : Hash(0, input->shards && input->shards->is_manual));
  }
  return hash;
}

Partitioner::Partitioner(const trace::Graph& graph, int64_t device_count)
    : graph_(graph), device_count_(device_count), is_manual_(graph.value_count) {
  for (const Cell* output : graph.outputs) {
    placement_.outputs.push_back({output->layout->sharding});
    placement_.ranks.push_back(std::ssize(output->layout->sizes));
  }
}

void Partitioner::note_mesh(const Sharding& sharding) {
  if (sharding.is_split() && std::ranges::count(placement_.meshes, sharding.mesh()) == 0)
    placement_.meshes.push_back(sharding.mesh());
}

// Shardy wants parameters and results to divide evenly, so they are declared with their padding.
Value Partitioner::parameter(const Cell& input, const hlo::Type& type,
                             std::vector<hlo::Attribute> attributes, int64_t heir) {
  const Ints sizes = hlo::bounds(type.shape);
  hlo::ShardingPtr sharding = sharding_of(input);
  if (!sharding) sharding = std::make_shared<Sharding>(std::ssize(sizes));
  note_mesh(*sharding);
  is_manual_[input.value] = input.shards && input.shards->is_manual;
  if (heir >= 0) placement_.outputs[heir].sharding = sharding;
  attributes.push_back(sharding->attribute());
  const Ints padded = sharding->padded_sizes(sizes);
  const Value value =
      hlo::Builder::current().parameter({type.dtype, hlo::shape_of(padded)}, std::move(attributes));
  return padded == sizes ? value : constrain(resized(value, sizes), *sharding);
}

void Partitioner::enter(const trace::Node& node, hlo::Values& storages) {
  const std::string& name = node.signature->op->name;
  const bool reads_manual = std::ranges::any_of(
      node.inputs, [&](const trace::CellPtr& input) { return is_manual_[input->value]; });
  if (reads_manual) std::ranges::transform(storages, storages.begin(), kept_whole);
  results_are_manual_ =
      name == "lazuli::own_shard" || (reads_manual && name != "lazuli::join_shards");
}

void Partitioner::share_check(Value& flag, hlo::Values& details) const {
  if (!results_are_manual_) return;
  const int64_t count = device_count_;
  hlo::Values own{cast(flag, DType::s64)};
  own.insert(own.end(), details.begin(), details.end());
  const Sharding by_device({count}, hlo::range(count), {Ints{0}, Ints{}});
  const Value rows = kept_whole(join_shards(kept_whole(unsqueeze(stack(own, 0), 0)), by_device));
  const Value devices = hlo::iota({count}, 0, DType::s32);
  const Value first = min(select(ne(take(rows, 1, 0), 0), devices, count - 1), {0});
  const Value chosen = gather(rows, {0}, {first});
  flag = cast(take(chosen, 0, 0), flag.dtype());
  for (int64_t i = 0; i < std::ssize(details); ++i) details[i] = take(chosen, 0, 1 + i);
}

Value Partitioner::define(const Cell& cell, Value value) {
  is_manual_[cell.value] = results_are_manual_;
  if (results_are_manual_) return kept_whole(value);
  if (!cell.layout->sharding) return value;
  note_mesh(*cell.layout->sharding);
  return constrain(value, *cell.layout->sharding);
}

void Partitioner::set_results(hlo::Values results) {
  std::vector<std::vector<hlo::Attribute>> attributes(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const Sharding whole(results[i].rank());
    if (i >= graph_.outputs.size()) {
      attributes[i] = {whole.attribute()};
      continue;
    }
    trace::Shards& output = placement_.outputs[i];
    output.is_manual = is_manual_[graph_.outputs[i]->value];
    if (output.is_manual) {
      if (output.sharding && output.sharding->is_split())
        throw Error("A manually sharded tensor was written into a tensor that is split.");
      output.sharding = std::make_shared<Sharding>(whole);
    }
    if (!output.sharding) continue;
    attributes[i] = {output.sharding->attribute()};
    results[i] =
        resized(results[i], output.sharding->padded_sizes(hlo::bounds(results[i].shape())));
  }
  hlo::Builder::current().set_results(std::move(results), std::move(attributes));
}

}  // namespace lazuli::compile
