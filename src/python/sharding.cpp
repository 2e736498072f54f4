#include "device/own_ops/sharding.h"

#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

#include "compile/backend.h"
#include "device/storage.h"
#include "python/bindings.h"
#include "run/runtime.h"

namespace lazuli::python {
namespace {

using hlo::Ints;

/// The number of shards along each dimension, and which of them each device holds.
using Tiles = std::pair<Ints, std::vector<Ints>>;

size_t real_device_count() { return compile::Backend::get().device_count; }

Tiles tiles_of(const hlo::Sharding& sharding) {
  Tiles tiles{sharding.counts(), {}};
  for (int64_t device = 0; std::cmp_less(device, real_device_count()); ++device)
    tiles.second.push_back(sharding.tile(device));
  return tiles;
}

void mark(const at::Tensor& tensor, const Ints& mesh, const Ints& devices,
          const std::vector<Ints>& axes) {
  device::mark_sharding(tensor, std::make_shared<hlo::Sharding>(mesh, devices, axes));
}

void unmark(const at::Tensor& tensor) { device::mark_sharding(tensor, nullptr); }

std::optional<Tiles> tiles(const at::Tensor& tensor) {
  const hlo::ShardingPtr sharding = device::sharding_of(tensor);
  return sharding ? std::optional(tiles_of(*sharding)) : std::nullopt;
}

std::pair<Tiles, std::vector<at::Tensor>> shards(const at::Tensor& tensor) {
  auto [sharding, pieces] = device::read_shards(tensor);
  return {tiles_of(sharding), std::move(pieces)};
}

void partition() { run::Runtime::of(0).take_all_devices(); }

}  // namespace

void bind_sharding(py::module_& module) {
  const auto without_gil = [&](const char* name, auto function) {
    module.def(name, torch::wrap_pybind_function_no_gil(std::move(function)));
  };
  without_gil("_real_device_count", real_device_count);
  without_gil("_partition", partition);
  without_gil("_mark_sharding", mark);
  without_gil("_unmark_sharding", unmark);
  without_gil("_covers_storage", device::covers_storage);
  without_gil("_tiles", tiles);
  without_gil("_shards", shards);
}

}  // namespace lazuli::python
